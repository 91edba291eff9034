#include "draft/review/commits/scratch.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/file_copy.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "draft/review/commits/pinned.h"
#include "git/format.h"
#include "ipc/layout.h"

/* In the session's folder. */
#define FOLDER "git"

enum {
    CONFIG_MAX = 1 << 20
};

/* Only this process makes names in a scratch repository, so no symlink lies on the way. */
static int prepare_place(const char *dir, const char *path, char **full)
{
    autofree char *parent = (*full = path_join(dir, path)) ? path_parent(*full) : NULL;
    return parent ? file_make_dirs(parent, 0700) : -ENOMEM;
}

int scratch_put_text(const char *dir, const char *path, const char *text)
{
    autofree char *full = NULL;
    return prepare_place(dir, path, &full) ?: file_replace(full, text, strlen(text), 0600, false);
}

int scratch_put(const char *dir, const char *path, const struct side *side)
{
    autofree char *full = NULL;
    int result = prepare_place(dir, path, &full);
    if (result < 0)
        return result;
    if (side->where != SIDE_TREE && !side_is_borrowed(side)) {
        autobuffer struct buffer content = {0};
        return side_read(side, &content)
                   ?: file_replace(full, content.data, content.length, 0600, false);
    }
    autoclose int from = side_open(side, O_RDONLY);
    if (from < 0)
        return from;
    unlink(full);
    /* A link costs no space. One to a file of the host would change that file's ctime. */
    if (side->where != SIDE_HOST &&
        linkat(AT_FDCWD, file_fd_path(from).text, AT_FDCWD, full, AT_SYMLINK_FOLLOW) == 0)
        return 0;
    autoclose int to = open(full, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return to < 0 ? -errno : file_copy(from, to);
}

static int put_link(const char *dir, const char *path, const char *target_dir, const char *name)
{
    autofree char *full = NULL, *target = path_join(target_dir, name);
    int result = target ? prepare_place(dir, path, &full) : -ENOMEM;
    return result ?: symlink(target, full) < 0 ? -errno : 0;
}

static void note_format(void *context, const char *section, const char *key, const char *value)
{
    if (strcmp(section, "extensions") == 0 && strcmp(key, "objectformat") == 0)
        *(bool *)context = strcmp(value, "sha256") == 0;
}

static bool uses_sha256(const struct gitdir *gitdir)
{
    if (gitdir->host)
        return repository_uses_sha256(gitdir->host);
    const struct change *config = gitdir_find_change(gitdir->review, gitdir->path, "config");
    autobuffer struct buffer text = {0};
    bool sha256 = false;
    if (config && S_ISREG(config->draft.mode) && config->draft.size <= CONFIG_MAX &&
        side_read(&config->draft, &text) == 0)
        git_config_each(text.data, text.length, note_format, &sha256);
    return sha256;
}

/* `lender` is a git directory whose objects it borrows, or NULL. */
static int put_skeleton(const struct gitdir *gitdir, const char *dir, const char *lender,
                        const char *extension)
{
    autofree char *config = text_format("[core]\nrepositoryformatversion = 1\n"
                                        "worktree = " SCRATCH_WORKTREE "\nsafecrlf = false\n"
                                        "[extensions]\nobjectformat = %s\n%s\n",
                                        uses_sha256(gitdir) ? "sha256" : "sha1", extension);
    autoclose int top = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (top < 0 || !config || mkdirat(top, "refs", 0700) < 0 ||
        mkdirat(top, SCRATCH_WORKTREE, 0700) < 0)
        return -errno;
    /* Through a link, because a list of alternates cannot hold every path. */
    int result = lender ? put_link(dir, "borrowed", lender, "objects") : 0;
    result =
        result ?: scratch_put_text(dir, "objects/info/alternates", lender ? "../borrowed\n" : "");
    result = result ?: scratch_put_text(dir, "HEAD", "ref: refs/heads/none\n");
    return result ?: scratch_put_text(dir, "config", config);
}

bool scratch_is_object_file(const char *path)
{
    int flags = FNM_PATHNAME | FNM_EXTMATCH;
    return fnmatch("objects/[0-9a-f][0-9a-f]/+([0-9a-f])", path, flags) == 0 ||
           fnmatch("objects/pack/@(pack|loose)-+([0-9a-f]).@(pack|idx)", path, flags) == 0;
}

static int put_objects(const struct gitdir *gitdir, const char *dir, struct error *err)
{
    autobuffer struct buffer storage = {0};
    EACH_OVERLAY (overlay, gitdir->review) {
        EACH_CHANGE (change, overlay) {
            if (change->fate != FATE_GIT || !S_ISREG(change->draft.mode) ||
                (change->draft.where == SIDE_HOST && gitdir->host))
                continue;
            const char *rest = gitdir_relative(change, gitdir->path, &storage);
            int result =
                rest && scratch_is_object_file(rest) ? scratch_put(dir, rest, &change->draft) : 0;
            if (result < 0)
                return change_fail(change, result, "read the draft's", err);
        }
    }
    return 0;
}

int scratch_is_partial(const struct repository *host, struct error *err)
{
    int status = GIT(ON_HOST(host), err, "config", "--get-regexp",
                     "^(extensions\\.partialclone|remote\\..*\\.promisor)$");
    return status < 0 ? status : status == 0;
}

static int make_folder(const char *parent, char **dir)
{
    int result = parent ? prepare_place(parent, "XXXXXX", dir) : -ENOMEM;
    return result ?: mkdtemp(*dir) ? 0 : -errno;
}

int scratch_make(struct gitdir *gitdir, struct error *err)
{
    if (gitdir->scratch)
        return 0;
    const struct review *review = gitdir->review;
    const char *host = gitdir->host ? gitdir->host->common : NULL;
    /* In a partial clone, git accepts that the objects which the host was promised are missing. */
    int partial = host ? scratch_is_partial(gitdir->host, err) : 0;
    if (partial < 0)
        return partial;
    autofree char *parent = layout_session(review->workspace, review->id, FOLDER), *dir = NULL;
    int result = make_folder(parent, &dir)
                     ?: put_skeleton(gitdir, dir, host, partial ? "partialclone = none" : "");
    if (result == 0 && host)
        result = put_link(dir, "shallow", host, "shallow")
                     ?: put_link(dir, "info/attributes", host, "info/attributes");
    result = result ?: pinned_put_objects(gitdir, dir);
    if (result < 0)
        return error_system(err, result, "cannot make a folder in %s", review->workspace);
    if ((result = put_objects(gitdir, dir, err)) == 0)
        gitdir->scratch = steal_pointer(&dir);
    return result;
}

int scratch_make_reftable(struct gitdir *gitdir, char **dir, struct error *err)
{
    int result = scratch_make(gitdir, err);
    if (result < 0)
        return result;
    result = make_folder(gitdir->scratch, dir)
                 ?: put_skeleton(gitdir, *dir, gitdir->scratch, "refstorage = reftable");
    return result < 0 ? error_system(err, result, "cannot write in %s", gitdir->scratch) : 0;
}

/* The review's lock is not enough: `diff` gives that up before it prints. */
int scratch_lock(const struct review *review)
{
    autofree char *dir = layout_session(review->workspace, review->id, "");
    autoclose int fd = dir ? open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    return fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0 ? -errno : steal_fd(&fd);
}

void scratch_remove_all(const struct review *review)
{
    autofree char *dir = layout_session(review->workspace, review->id, FOLDER);
    int result = dir ? tree_remove(AT_FDCWD, dir) : 0;
    if (result < 0)
        report("cannot remove %s: %s", dir, strerror(-result));
}
