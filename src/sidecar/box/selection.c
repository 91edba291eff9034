
#include "sidecar/box/selection.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/path.h"
#include "sandbox/views.h"
#include "sidecar/box/names.h"

enum {
    SKIPPED_MAX = 100,
    DEPTH_MAX = 64,
    NAME_BYTES_MAX = 2048,
};

struct selection_walk {
    struct selection *selection;
    int root;
    bool in_workspace;
    struct buffer path; /* below the root */
    size_t name_at;     /* where in `path` the artifact's name starts */
    struct refusal *refusal;
};

/* Why a file with this failure, or else this mode, is no artifact. NULL for a fault of ours. */
static const char *reason_to_skip(int failure, mode_t mode)
{
    if (failure == -ELOOP)
        return "a symbolic link is never followed";
    if (failure == -EACCES || failure == -EPERM)
        return "the session may not read it";
    if (failure == -ENOENT || failure == -ENOTDIR)
        return "there is no such file";
    if (failure == -ENAMETOOLONG)
        return "its path is too long or too deep";
    if (failure < 0 && failure != -ENXIO)
        return NULL;
    return S_ISLNK(mode) ? "a symbolic link is never followed" : "it is not a regular file";
}

/* Returns 0 if the export can go on without it. */
static int leave_out(struct selection *selection, const char *origin, bool named, int failure,
                     mode_t mode, struct error *err)
{
    const char *reason = reason_to_skip(failure, mode);
    bool missing = failure == -ENOENT || failure == -ENOTDIR;
    if (!reason)
        return error_system(err, failure, "cannot read %.300s", origin);
    if (named)
        return error_code(err, missing ? "artifact_unknown" : "artifact_forbidden",
                          "cannot export %.300s: %s", *origin ? origin : "the outbox", reason);
    if (!selection->skipped)
        selection->skipped = json_array();
    if (!missing && json_array_size(selection->skipped) < SKIPPED_MAX)
        json_array_append_new(selection->skipped,
                              json_pack("{s:o, s:s}", "name", json_text(origin), "reason", reason));
    return 0;
}

static char *origin_of(const struct selection_walk *walk)
{
    autofree char *clean = name_from_path(walk->path.data);
    return clean ? text_format("%s%s", walk->in_workspace ? "/" : "", clean) : NULL;
}

static int skip(struct selection_walk *walk, bool named, int failure, mode_t mode)
{
    autofree char *origin = origin_of(walk);
    return leave_out(walk->selection, origin ? origin : "a file", named, failure, mode,
                     &walk->refusal->error);
}

static void candidate_free(struct candidate *candidate)
{
    free(candidate->path);
    free(candidate->origin);
    free(candidate->name);
}

static int add_file(struct selection_walk *walk, const struct stat *st, bool named)
{
    struct selection *selection = walk->selection;
    if (selection->count == selection->capacity) {
        size_t capacity = selection->capacity ? selection->capacity * 2 : 16;
        struct candidate *items = reallocarray(selection->items, capacity, sizeof *items);
        if (!items)
            return skip(walk, named, -ENOMEM, 0);
        selection->items = items;
        selection->capacity = capacity;
    }
    struct candidate *added = &selection->items[selection->count++];
    *added = (struct candidate){
        .root = walk->root,
        .path = strdup(walk->path.data),
        .origin = origin_of(walk),
        .name = name_from_path(walk->path.data + walk->name_at),
        .size = (uint64_t)st->st_size,
        .named = named,
    };
    return added->path && added->origin && added->name ? 0 : skip(walk, named, -ENOMEM, 0);
}

static int count_visit(struct selection_walk *walk)
{
    struct selection *selection = walk->selection;
    if (++selection->visited <= selection->most)
        return 0;
    walk->refusal->limit = selection->most;
    walk->refusal->actual = selection->visited;
    walk->refusal->remaining = 0;
    return error_code(&walk->refusal->error, "limit_exceeded",
                      "an export looks at no more than %" PRIu64 " names; export an archive",
                      selection->most);
}

static int visit(struct selection_walk *walk, int parent, const char *name, const struct stat *st,
                 unsigned depth);

static int visit_entries(struct selection_walk *walk, struct dir *dir, unsigned depth)
{
    size_t length = walk->path.length;
    int result = 0;
    while (result == 0) {
        const struct dirent *entry = dir_next(dir);
        if (!entry)
            return dir->error ? skip(walk, false, dir->error, 0) : 0;
        struct stat st;
        buffer_printf(&walk->path, "%s%s", length ? "/" : "", entry->d_name);
        if (walk->path.failed)
            return error_system(&walk->refusal->error, ENOMEM, "cannot list the files");
        result = count_visit(walk);
        if (result == 0 && fstatat(dir->fd, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            result = skip(walk, false, -errno, 0);
        else if (result == 0)
            result = visit(walk, dir->fd, entry->d_name, &st, depth + 1);
        buffer_truncate(&walk->path, length);
    }
    return result;
}

static int visit(struct selection_walk *walk, int parent, const char *name, const struct stat *st,
                 unsigned depth)
{
    bool named = depth == 0;
    if (depth > DEPTH_MAX || walk->path.length - walk->name_at > NAME_BYTES_MAX)
        return skip(walk, named, -ENAMETOOLONG, 0);
    if (S_ISREG(st->st_mode))
        return add_file(walk, st, named);
    if (!S_ISDIR(st->st_mode))
        return skip(walk, named, 0, st->st_mode);
    autodir struct dir dir =
        dir_adopt(file_open_beneath(parent, name, O_RDONLY | O_DIRECTORY, 0, 0));
    return dir.error ? skip(walk, named, dir.error, 0) : visit_entries(walk, &dir, depth);
}

int selection_add(struct selection *selection, int root, const char *path, struct refusal *refusal)
{
    struct selection_walk walk = {selection, root, .in_workspace = *path == '/',
                                  .refusal = refusal};
    const char *below = path + walk.in_workspace;
    if (walk.in_workspace)
        walk.name_at = (size_t)(path_name(below) - below);
    buffer_puts(&walk.path, below);
    if (walk.path.failed)
        return error_system(&refusal->error, ENOMEM, "cannot list the files");
    struct stat st;
    autoclose int fd = file_open_beneath(root, below, O_PATH, 0, 0);
    int result = count_visit(&walk);
    if (result == 0 && (fd < 0 || fstat(fd, &st) < 0))
        result = skip(&walk, true, fd < 0 ? fd : -errno, 0);
    else if (result == 0)
        result = visit(&walk, root, below, &st, 0);
    buffer_free(&walk.path);
    return result;
}

static int compare(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    int order = strcmp(a->origin, b->origin);
    if (order == 0)
        order = strcmp(a->path, b->path);
    return order ? order : b->named - a->named;
}

void selection_finish(struct selection *selection)
{
    if (selection->count == 0)
        return;
    qsort(selection->items, selection->count, sizeof *selection->items, compare);
    size_t kept = 1;
    for (size_t i = 1; i < selection->count; i++) {
        const struct candidate *last = &selection->items[kept - 1];
        if (last->root == selection->items[i].root &&
            strcmp(last->path, selection->items[i].path) == 0)
            candidate_free(&selection->items[i]);
        else
            selection->items[kept++] = selection->items[i];
    }
    selection->count = kept;
}

void selection_free(struct selection *selection)
{
    for (size_t i = 0; i < selection->count; i++)
        candidate_free(&selection->items[i]);
    free(selection->items);
    json_decref(selection->skipped);
}

int selection_open(struct selection *selection, const struct candidate *candidate, struct stat *st,
                   struct error *err)
{
    /* It may have become a FIFO since it was listed, and opening one would wait. */
    autoclose int fd =
        file_open_beneath(candidate->root, candidate->path, O_RDONLY | O_NONBLOCK, 0, 0);
    int failure = fd < 0 ? fd : fstat(fd, st) < 0 ? -errno : 0;
    if (failure == 0 && S_ISREG(st->st_mode) && (failure = views_check_readable(fd, st)) == 0)
        return steal_fd(&fd);
    int result = leave_out(selection, candidate->origin, candidate->named, failure,
                           failure ? 0 : st->st_mode, err);
    return result < 0 ? result : -ENOENT;
}
