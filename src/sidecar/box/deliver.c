/*
 * A file is first written under a name made from the artifact's id, and then renamed. The ledger
 * says which of the two is under way, and so what that name means after a crash:
 *
 *   ARTIFACT_WRITING   it may be half written: remove it, and offer the artifact again
 *   ARTIFACT_PLACING   it is whole: rename it. If it is gone, it has been renamed.
 */

#include "sidecar/box/deliver.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/file_copy.h"
#include "base/path.h"
#include "sidecar/box/names.h"

enum {
    NUMBER_MAX = 100000
};

struct part_name {
    char name[64];
};

struct destination {
    int fd;
    json_t *made;    /* the directories that this delivery made, as keys */
    bool is_resumed; /* after a crash, which may have come after a file was placed */
};

static struct part_name part_of(const struct artifact *item)
{
    struct part_name part;
    snprintf(part.name, sizeof part.name, ".sbxfs-%s.part", item->id);
    return part;
}

/*
 * A session may be able to write somewhere along `to`, so no symlink is followed. Missing
 * directories are made with `mode`, unless that is 0.
 */
static int open_path(const char *to, int flags, mode_t mode)
{
    autoclose int root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    int fd = root < 0 ? -errno : file_open_beneath(root, to + 1, flags | O_DIRECTORY, 0, 0);
    if (fd != -ENOENT || !mode)
        return fd;
    autofree char *above = path_parent(to);
    autoclose int parent = above ? open_path(above, O_PATH, mode) : -ENOMEM;
    if (parent < 0)
        return parent;
    if (mkdirat(parent, path_name(to), mode) < 0 && errno != EEXIST)
        return -errno;
    /* A directory that can be written and not read cannot be synced. */
    autoclose int readable = openat(parent, ".", O_RDONLY | O_CLOEXEC);
    return readable >= 0 && fsync(readable) < 0 ? -errno : open_path(to, flags, 0);
}

static int refuse_destination(const char *to, int failure, struct error *err)
{
    autofree char *real = failure == -ELOOP || failure == -ENOTDIR ? realpath(to, NULL) : NULL;
    if (failure == -ELOOP || (real && strcmp(real, to) != 0))
        return error_code(err, "invalid_request",
                          "cannot deliver to %s: a symbolic link is on the way; give a real path",
                          to);
    error_system(err, failure, "cannot deliver to %s", to);
    return error_code(err, "invalid_request", "%s", err->message);
}

int deliver_prepare(const char *to, struct error *err)
{
    autoclose int dir = open_path(to, O_RDONLY, 0777);
    int result = dir >= 0 && faccessat(dir, ".", W_OK | X_OK, 0) < 0 ? -errno : dir;
    return result < 0 ? refuse_destination(to, result, err) : 0;
}

/* What arrives is as readable as the directory that it arrives in. Not all file systems can say. */
static void share_like(int fd, int dir, mode_t most)
{
    struct stat own, above;
    if (fstat(fd, &own) == 0 && fstat(dir, &above) == 0)
        fchmod(fd, (own.st_mode & ALLPERMS) | (above.st_mode & most));
}

static int write_part(const struct run_store *store, const struct artifact *item, int dir)
{
    autoclose int from = file_open_beneath(store->fd, item->sha256.hex, O_RDONLY, 0, 0);
    if (from < 0)
        return from;
    autoclose int to =
        file_open_beneath(dir, part_of(item).name, O_WRONLY | O_CREAT | O_EXCL, 0600, 0);
    if (to < 0)
        return to;
    share_like(to, dir, 0644);
    int result = file_copy(from, to);
    if (result < 0 || (uint64_t)lseek(to, 0, SEEK_END) != item->size)
        return result ?: -EIO;
    sync_file_range(to, 0, 0, SYNC_FILE_RANGE_WRITE);
    return 0;
}

static int sync_part(const struct artifact *item, int dir)
{
    autoclose int fd = file_open_beneath(dir, part_of(item).name, O_RDONLY | O_NONBLOCK, 0, 0);
    return fd < 0 ? fd : fsync(fd) < 0 ? -errno : 0;
}

/*
 * Makes or enters the directory at `path`, whose last component is `name` in `dir`; -EEXIST if that
 * name cannot serve. A hidden directory that was there before is not entered: a new file in .ssh
 * does harm without replacing anything.
 */
static int enter(struct destination *destination, int dir, const char *name, const char *path)
{
    bool made = mkdirat(dir, name, 0700) == 0;
    if (made) {
        if (fsync(dir) < 0)
            return -errno;
    } else if (errno != EEXIST) {
        return -errno;
    } else if (*name == '.' && !json_object_get(destination->made, path)) {
        return -EEXIST;
    }
    int fd = file_open_beneath(dir, name, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_XDEV);
    if (made && fd >= 0) {
        /* Whoever can write `dir` may have put another's private directory in its place. */
        if (dir_has_entries(fd, ".")) {
            close(fd);
            return -EEXIST;
        }
        json_object_set_new(destination->made, path, json_true());
        share_like(fd, dir, 0755);
    }
    return fd == -ENOTDIR || fd == -ELOOP || fd == -EXDEV || fd == -EACCES ? -EEXIST : fd;
}

/*
 * Takes the first free numbering of `name` in `dir`, and appends it to `path`. That is for the file
 * `part`, or if that is NULL for a directory, whose descriptor it returns.
 */
static int claim(struct destination *destination, int dir, const char *name, const char *part,
                 struct buffer *path)
{
    size_t length = path->length;
    int result = -EEXIST;
    unsigned first = name_is_reserved(name) ? 2 : 1;
    for (unsigned number = first; result == -EEXIST && number <= NUMBER_MAX; number++) {
        autofree char *numbered = name_numbered(name, number);
        buffer_truncate(path, length);
        buffer_printf(path, "/%s", numbered ? numbered : "");
        if (!numbered || path->failed)
            return -ENOMEM;
        result = part ? file_rename_new(destination->fd, part, dir, numbered, RENAME_BY_LINK)
                      : enter(destination, dir, numbered, path->data);
    }
    return result;
}

static int rename_part(struct destination *destination, struct artifact *item)
{
    struct part_name part = part_of(item);
    struct stat st;
    if (fstatat(destination->fd, part.name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT && destination->is_resumed ? 0 : -errno;
    if (st.st_nlink > 1 && destination->is_resumed) /* file_rename_new() was cut off halfway */
        return unlinkat(destination->fd, part.name, 0) < 0 ? -errno : 0;
    /* A session that can write the directory may have tampered with the file. */
    if (!S_ISREG(st.st_mode) || st.st_nlink > 1 || (uint64_t)st.st_size != item->size)
        return -ESTALE;
    autobuffer struct buffer path = {0};
    buffer_puts(&path, strcmp(item->to, "/") == 0 ? "" : item->to);
    autofree char *components = strdup(item->name);
    if (!components)
        return -ENOMEM;
    autoclose int below = -1;
    int dir = destination->fd;
    char *rest = components, *name;
    while (name = strsep(&rest, "/"), rest) {
        dir = claim(destination, dir, name, NULL, &path);
        if (dir < 0)
            return dir;
        close_fd(&below);
        below = dir;
    }
    int result = claim(destination, dir, name, part.name, &path);
    if (result < 0)
        return result;
    item->path = buffer_steal(&path);
    if (below >= 0)
        fsync(below);
    return 0;
}

static struct artifact *first_in(const struct run_store *store, enum artifact_state state)
{
    for (size_t i = 0; i < store->artifact_count; i++)
        if (store->artifacts[i].state == state)
            return &store->artifacts[i];
    return NULL;
}

/* One that cannot be placed goes back to ARTIFACT_WRITING; *failure then says why. */
static int rename_parts(struct run_store *store, int dir, bool is_resumed, struct error *failure,
                        struct error *err)
{
    autojson json_t *made = json_object();
    struct destination destination = {dir, made, is_resumed};
    for (size_t i = 0; i < store->artifact_count; i++) {
        struct artifact *item = &store->artifacts[i];
        if (item->state != ARTIFACT_PLACING)
            continue;
        int result = dir < 0 ? 0 : rename_part(&destination, item);
        item->state = result < 0 ? ARTIFACT_WRITING : ARTIFACT_TAKEN;
        if (result < 0)
            error_system(failure, result, "cannot deliver %.300s to %s", item->name, item->to);
    }
    if (dir >= 0 && fsync(dir) < 0)
        return error_system(err, errno, "cannot finish a delivery");
    return run_store_save(store, err);
}

static int undo_all(struct run_store *store, int dir, struct error *err)
{
    if (!first_in(store, ARTIFACT_WRITING))
        return 0;
    for (size_t i = 0; i < store->artifact_count; i++) {
        struct artifact *item = &store->artifacts[i];
        if (item->state != ARTIFACT_WRITING)
            continue;
        if (dir >= 0)
            unlinkat(dir, part_of(item).name, 0);
        item->state = ARTIFACT_OFFERED;
        free(steal_pointer(&item->to));
    }
    return run_store_save(store, err);
}

int deliver_recover(struct run_store *store, struct error *err)
{
    const struct artifact *placing = first_in(store, ARTIFACT_PLACING);
    const struct artifact *any = placing ? placing : first_in(store, ARTIFACT_WRITING);
    if (!any)
        return 0;
    /* If the directory is gone, its owner has moved or removed it with the files in it. */
    autoclose int dir = open_path(any->to, O_RDONLY, 0);
    if (placing && dir < 0 && dir != -ENOENT)
        return error_system(err, dir, "cannot finish an earlier delivery to %s", any->to);
    int result = placing ? rename_parts(store, dir, true, NULL, err) : 0;
    return result < 0 ? result : undo_all(store, dir, err);
}

static int write_all(struct run_store *store, const bool *chosen, int dir)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < store->artifact_count; i++)
        result = chosen[i] ? write_part(store, &store->artifacts[i], dir) : 0;
    for (size_t i = 0; result == 0 && i < store->artifact_count; i++)
        result = chosen[i] ? sync_part(&store->artifacts[i], dir) : 0;
    return result == 0 && fsync(dir) < 0 ? -errno : result;
}

static int advance(struct run_store *store, const bool *chosen, enum artifact_state state,
                   const char *to, struct error *err)
{
    for (size_t i = 0; i < store->artifact_count; i++) {
        struct artifact *item = &store->artifacts[i];
        if (!chosen[i])
            continue;
        item->state = state;
        if (!item->to && !(item->to = strdup(to)))
            return error_system(err, ENOMEM, "cannot deliver to %s", to);
    }
    return run_store_save(store, err);
}

int deliver(struct run_store *store, const bool *chosen, const char *to, struct error *err)
{
    autoclose int dir = open_path(to, O_RDONLY, 0755);
    if (dir < 0)
        return refuse_destination(to, dir, err);
    int result = advance(store, chosen, ARTIFACT_WRITING, to, err);
    if (result < 0)
        return result;
    result = write_all(store, chosen, dir);
    if (result < 0) {
        undo_all(store, dir, NULL);
        return error_system(err, result, "cannot deliver to %s", to);
    }
    struct error failure = {0};
    result = advance(store, chosen, ARTIFACT_PLACING, to, err)
                 ?: rename_parts(store, dir, false, &failure, err) ?: undo_all(store, dir, err);
    if (result < 0 || !failure.number)
        return result;
    *err = failure;
    return -failure.number;
}
