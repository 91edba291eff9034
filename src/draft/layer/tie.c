/*
 * Tying a directory that the session made to a directory of the host, and ending such a tie.
 *
 * A made directory shows the host's of the same path without any tie. It needs one in two cases:
 * when it moves, since what it shows must go along; and when it takes the place of a directory
 * that the session removed, since the names that were removed must stay away.
 */
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "draft/layer/internal.h"

/* 1 if the host has a directory at `path`, and then *record describes it; else 0. */
static int stamp_directory(struct layer *layer, const char *path, struct origin *record)
{
    autoclose int fd = source_open(layer->host, path, O_PATH | O_DIRECTORY, NULL);
    if (fd < 0)
        return content_is_gone(fd) ? 0 : fd;
    *record = (struct origin){.path = (char *)path};
    return layer_stamp(layer, path, fd, record) ?: 1;
}

/* The directory keeps its inode number and owner. The tag counts only once the record is there. */
static int write_tie(struct layer *layer, const struct lookup *dir, struct origin record)
{
    record.serial = atomic_fetch_add(&layer->serial, 1);
    record.ino = 0;
    record.uid = dir->st.st_uid;
    record.gid = dir->st.st_gid;
    struct tag stale;
    int result = tag_read(dir->fd, "", &stale) == 0 ? tag_remove(dir->fd, stale) : 0;
    lookup_note_plain(layer, dir->st.st_ino, false);
    lookup_forget_dir(layer, dir->path);
    result = result ?: tag_write(dir->fd, (struct tag){origin_key(record.path), record.serial});
    return result ?: sync_write_origin(layer, &record, NULL);
}

/* Until intent_finish(), lets this process put names and attributes into the directory. */
static int open_up(struct layer *layer, const struct lookup *dir)
{
    bool is_open = layer->is_root || (dir->st.st_mode & S_IRWXU) == S_IRWXU;
    return is_open ? 0 : intent_open_up(layer, dir->path, dir->fd, dir->st.st_mode, S_IRWXU);
}

int tie_before_move(struct layer *layer, const struct lookup *found)
{
    AS_SELF(layer);
    struct shown shown;
    struct origin record = {0};
    int result = shown_at(layer, found, &shown);
    for (size_t i = shown.origin ? 1 : 0; result >= 0 && i < shown.count; i++) {
        bool has_one = shown.origin || record.path;
        result = stamp_directory(layer, shown.paths[i], &record);
        /* A tag names one directory. For this error, mv(1) copies. */
        if (result > 0 && has_one)
            return -EXDEV;
    }
    if (shown.origin || record.path)
        layer->has_moved_directory = true;
    if (result < 0 || !record.path)
        return result < 0 ? result : 0;
    autofree char *path = record.path = strdup(record.path);
    result = path ? open_up(layer, found) ?: write_tie(layer, found, record) : -ENOMEM;
    return intent_finish(layer, result);
}

int tie_before_removal(struct layer *layer, const struct lookup *found,
                       const struct origin **origin)
{
    AS_SELF(layer);
    struct shown shown;
    int result = shown_at(layer, found, &shown);
    *origin = shown.origin;
    /* copy_origin() records a directory that is only the host's. */
    size_t first = shown.origin || found->kind == FOUND_HOST ? 1 : 0;
    for (size_t i = first; result >= 0 && i < shown.count; i++) {
        struct origin record;
        result = stamp_directory(layer, shown.paths[i], &record);
        if (result > 0) {
            record.serial = ORIGIN_REMOVED;
            result = sync_write_origin(layer, &record, NULL);
        }
    }
    lookup_forget_dir(layer, found->path);
    return result < 0 ? result : 0;
}

void tie_after_removal(struct layer *layer, const struct origin *origin)
{
    if (!origin)
        return;
    AS_SELF(layer);
    struct origin record = *origin;
    record.serial = ORIGIN_REMOVED;
    if (sync_write_origin(layer, &record, NULL) < 0)
        report("a new directory at %s will hide what the host adds there", origin->path);
    /* If the directory had been moved away, the session may have put a new one there already. */
    if (tie_to_removed(layer, origin->path))
        layer->is_rearranged = true;
}

struct covering {
    struct layer *layer;
    const struct lookup *dir;
    struct buffer *queue; /* the paths of directories that are still to be tied */
};

static int cover_if_removed(void *context, const char *name, unsigned char type UNUSED,
                            ino_t ino UNUSED)
{
    const struct covering *covering = context;
    const struct lookup *dir = covering->dir;
    autofree char *host_path = content_join(dir->host_path, name);
    if (!host_path)
        return -ENOMEM;
    struct short_name record = origin_name(origin_key(host_path));
    if (faccessat(covering->layer->folders.base, record.text, F_OK, AT_EACCESS) < 0)
        return errno == ENOENT ? 0 : -errno;
    if (mknodat(dir->fd, name, WHITEOUT_MODE, 0) == 0)
        return 0;
    if (errno != EEXIST)
        return -errno;
    buffer_printf(covering->queue, "%s/%s%c", dir->path, name, '\0');
    return 0;
}

static int cover_removed_names(struct layer *layer, const struct lookup *dir, struct buffer *queue)
{
    struct source_dir *host;
    int result = layer->host->ops->dir_open(layer->host, dir->host_path, &host);
    if (result < 0)
        return content_is_gone(result) ? 0 : result;
    result = host->ops->dir_list(host, cover_if_removed, &(struct covering){layer, dir, queue});
    host->ops->dir_close(host);
    utimensat(AT_FDCWD, file_fd_path(dir->fd).text,
              (struct timespec[]){dir->st.st_atim, dir->st.st_mtim}, 0);
    return result;
}

/* 1 if the directory is tied now, 0 if there was nothing to tie it to. */
static int tie_one(struct layer *layer, const char *path, struct buffer *queue)
{
    LOOKUP(dir);
    struct known_origin *known;
    struct origin record;
    int result = lookup_find(layer, path, &dir);
    if (result < 0 || dir.kind != FOUND_TREE || !S_ISDIR(dir.st.st_mode) || !dir.host_path)
        return result;
    if ((result = lookup_origin(layer, dir.fd, "", &dir.st, &known)) < 0 || known)
        return result;
    result = lookup_directory_record(layer, dir.host_path, &record);
    if (result <= 0 || record.serial != ORIGIN_REMOVED)
        return result < 0 ? result : 0;
    record.path = dir.host_path;
    change_log_add(layer, CHANGE_DEEP, FORMAT_TREE, path);
    result = open_up(layer, &dir) ?: cover_removed_names(layer, &dir, queue);
    return intent_finish(layer, result ?: write_tie(layer, &dir, record)) ?: 1;
}

bool tie_to_removed(struct layer *layer, const char *path)
{
    AS_SELF(layer);
    /* A renamed directory may bring along others that also take the place of removed ones. */
    autobuffer struct buffer queue = {0};
    bool is_tied = tie_one(layer, path, &queue) > 0;
    for (size_t at = 0; is_tied && at < queue.length; at += strlen(queue.data + at) + 1) {
        autofree char *next = strdup(queue.data + at);
        if (!next || tie_one(layer, next, &queue) < 0)
            break;
    }
    return is_tied;
}
