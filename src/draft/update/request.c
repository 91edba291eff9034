/* What sbxfs-replay is given: each side's refs and indexes, and a folder with links to the objects.
 */
#include <fcntl.h>
#include <fnmatch.h>
#include <utlist.h>

#include "base/file.h"
#include "base/file_copy.h"
#include "base/path.h"
#include "draft/content.h"
#include "draft/update/internal.h"

#define OBJECTS ".objects" /* in the scratch folder */

enum {
    REQUEST_MAX = 1 << 30
};

struct gathering {
    const struct update_repo *repo;
    enum replay_side side;
    struct buffer *request;
    int objects;
    struct error *err;
};

static int fail(const struct gathering *self, int number, const char *name)
{
    autofree char *path = content_join(self->repo->dir->path, name);
    const char *whose = self->side == REPLAY_DRAFT ? "the draft's " : "";
    const char *source = self->repo->dir->overlay->manifest.host_dir;
    return number == -EINVAL ? error_set(self->err, number, "%s%s/%s is not a regular file", whose,
                                         source, path ?: name)
                             : error_system(self->err, number, "cannot read %s%s/%s", whose, source,
                                            path ?: name);
}

static int open_regular(int fd, const struct stat *st)
{
    int data = S_ISREG(st->st_mode) ? open(file_fd_path(fd).text, O_RDONLY | O_CLOEXEC) : 0;
    return !S_ISREG(st->st_mode) ? -EINVAL : data < 0 ? -errno : data;
}

static int put_state(void *context, const char *name, int fd, const struct stat *st)
{
    const struct gathering *self = context;
    const char *rest = name;
    const struct update_worktree *worktree = repos_worktree_of(self->repo, &rest);
    if (fnmatch("worktrees?(/*)", name, FNM_EXTMATCH | FNM_PATHNAME) == 0)
        return 0;
    if (!worktree || text_ends_with(name, ".lock") ||
        !(replay_is_state(rest) || strcmp(name, "shallow") == 0))
        return 1;
    if (S_ISDIR(st->st_mode))
        return 0;
    autoclose int data = open_regular(fd, st);
    autobuffer struct buffer content = {0};
    int result = data < 0 ? data
                 : self->request->length >= REQUEST_MAX
                     ? -EFBIG
                     : file_read_all(data, REQUEST_MAX, &content);
    replay_put(self->request,
               (struct replay_record){REPLAY_FILE, name, time_ns(st->st_mtim), content.data,
                                      content.length, .place = self->side});
    return result < 0 ? fail(self, result, name) : 0;
}

static int link_object(void *context, const char *name, int fd, const struct stat *st)
{
    const struct gathering *self = context;
    int flags = FNM_PATHNAME | FNM_EXTMATCH;
    if (S_ISDIR(st->st_mode) && fnmatch("objects?(/@([0-9a-f][0-9a-f]|pack))", name, flags) == 0)
        return mkdirat(self->objects, name, 0755) == 0 || errno == EEXIST
                   ? 0
                   : fail(self, -errno, name);
    if (!S_ISREG(st->st_mode) ||
        fnmatch("objects/@([0-9a-f][0-9a-f]/+([0-9a-f])|pack/[!.]*.@(pack|idx))", name, flags) != 0)
        return 1;
    if (linkat(AT_FDCWD, file_fd_path(fd).text, self->objects, name, AT_SYMLINK_FOLLOW) == 0 ||
        errno == EEXIST)
        return 0;
    if (faccessat(self->objects, name, F_OK, 0) == 0)
        return 0;
    autoclose int from = open_regular(fd, st);
    autoclose int to = file_open_beneath(self->objects, name, O_WRONLY | O_CREAT | O_EXCL, 0444, 0);
    int result = from < 0 ? from : to < 0 ? to : file_copy(from, to);
    return result < 0 ? fail(self, result, name) : 0;
}

/* The new snapshot has kept the objects of the old one, so only the session's are missing. */
static int link_objects(struct gathering *self)
{
    const struct update_repo *repo = self->repo;
    self->side = REPLAY_HOST;
    int result =
        repos_walk(repo->layer->sides[REPLAY_HOST], repo->dir->path, "objects", link_object, self);
    self->side = REPLAY_DRAFT;
    for (const struct change *change = repo->dir; result >= 0 && (change = change->hh.next);) {
        const char *name =
            *repo->dir->path ? path_below(change->path, repo->dir->path) : change->path;
        if (!name || change->draft.where != SIDE_TREE || !path_below(name, "objects"))
            continue;
        autoclose int fd = side_open(&change->draft, O_PATH);
        result = fd < 0
                     ? fail(self, fd, name)
                     : link_object(self, name, fd, &(struct stat){.st_mode = change->draft.mode});
    }
    return result < 0 ? result : 0;
}

static int put_repo(const struct update_repo *repo, const char *folder, struct buffer *request,
                    struct error *err)
{
    autofree char *objects = folder ? path_join(folder, "objects") : NULL;
    int result = objects ? file_make_dirs(folder, 0755) : -ENOMEM;
    autoclose int dir = result < 0 ? -1 : open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return error_system(err, result ?: errno, "cannot make a folder for git's objects");
    replay_put(request, (struct replay_record){REPLAY_REPOSITORY, objects, repo->flags});
    for (size_t i = 0; i < repo->worktree_count; i++)
        replay_put(request, (struct replay_record){REPLAY_WORKTREE, repo->worktrees[i].prefix,
                                                   repo->worktrees[i].is_made});
    buffer_append(request, repo->pinned.data, repo->pinned.length);
    struct gathering self = {repo, .request = request, .objects = dir, .err = err};
    err->number = 0;
    for (; result == 0 && self.side < REPLAY_SIDES; self.side++)
        result = repos_walk(repo->layer->sides[self.side], repo->dir->path, "", put_state, &self);
    result = result ?: link_objects(&self);
    return result < 0 && !err->number ? change_fail(repo->dir, result, "read", err) : result;
}

int request_replay(struct update *update, struct error *err)
{
    if (!update->repos)
        return 0;
    autofree char *top = path_join(update->scratch, OBJECTS);
    if (!top)
        return error_system(err, errno, "cannot make a folder for git's objects");
    buffer_free(&update->answer);
    autobuffer struct buffer request = {0};
    size_t count = 0;
    const struct update_repo *repo;
    LL_FOREACH (update->repos, repo) {
        autofree char *folder = text_format("%s/%zu", top, count++);
        int result = put_repo(repo, folder, &request, err);
        if (result < 0)
            return result;
    }
    replay_put(&request, (struct replay_record){REPLAY_END});
    const struct update_options *options = update->options;
    return request.failed
               ? error_system(err, ENOMEM, "cannot replay the draft's commits")
               : options->run_replay(update->pinner, top, &request, &update->answer, err);
}
