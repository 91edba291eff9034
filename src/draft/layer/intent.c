/*
 * Changes of more than one step. What must follow the first step is written down before it, and
 * the same code carries it out afterwards and after a crash. Each intent may be carried out twice.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/number.h"
#include "base/path.h"
#include "draft/layer/internal.h"

enum {
    INTENTS_MAX = 8
};

int intent_add(struct layer *layer, enum intent kind, const char *path, const char *other)
{
    struct buffer *all = &layer->intents;
    size_t start = all->length;
    buffer_printf(all, "%c%s%c%s%c", kind, path, '\0', other ? other : "", '\0');
    if (all->failed)
        return -ENOMEM;
    ssize_t written = pwrite(layer->intent, all->data + start, all->length - start, (off_t)start);
    if (written == (ssize_t)(all->length - start))
        return 0;
    buffer_truncate(all, start);
    return written < 0 ? -errno : -ENOSPC;
}

int intent_open_up(struct layer *layer, const char *path, int fd, mode_t mode, mode_t more)
{
    char octal[16];
    snprintf(octal, sizeof octal, "%o", mode & 07777);
    int result = intent_add(layer, INTEND_MODE, path, octal);
    if (result == 0 && more && chmod(file_fd_path(fd).text, (mode & 07777) | more) < 0)
        return -errno;
    return result;
}

static int remove_directory(int parent, const char *name)
{
    autoclose int dir = file_open_beneath(parent, name, O_PATH | O_DIRECTORY, 0, 0);
    if (dir < 0)
        return dir == -ENOENT || dir == -ENOTDIR ? 0 : dir;
    chmod(file_fd_path(dir).text, S_IRWXU);
    autodir struct dir list = dir_open(dir, "");
    EACH_DIR_ENTRY (entry, &list) {
        struct stat st;
        if (fstatat(dir, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            return -errno;
        if (!format_is_whiteout(st.st_mode))
            return -ENOTEMPTY;
        if (unlinkat(dir, entry->d_name, 0) < 0)
            return -errno;
    }
    return list.error ?: unlinkat(parent, name, AT_REMOVEDIR) < 0 ? -errno : 0;
}

static int move_directory(struct layer *layer, int parent, const char *name, const char *to)
{
    autoclose int target = content_open_parent(layer->folders.tree, to);
    int result = target < 0 ? target : remove_directory(target, path_name(to));
    return result == 0 && renameat(parent, name, target, path_name(to)) < 0 ? -errno : result;
}

static int carry_out(struct layer *layer, enum intent kind, const char *path, const char *other)
{
    if (kind == INTEND_MODE) {
        autoclose int dir = *path ? file_open_beneath(layer->folders.tree, path, O_PATH, 0, 0) : -1;
        int fd = *path ? dir : layer->folders.tree;
        uint64_t mode;
        if (number_parse(other, 8, UINT16_MAX, &mode) < 0)
            return -EINVAL;
        return fd >= 0 && chmod(file_fd_path(fd).text, (mode_t)mode) < 0 ? -errno : 0;
    }
    autoclose int parent = content_open_parent(layer->folders.tree, path);
    if (parent < 0)
        return parent;
    const char *name = path_name(path);
    struct stat st;
    bool exists = fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) == 0;
    switch (kind) {
    case INTEND_WHITEOUT:
        return exists || mknodat(parent, name, WHITEOUT_MODE, 0) == 0 ? 0 : -errno;
    case INTEND_RMDIR:
        return remove_directory(parent, name);
    case INTEND_MOVE:
        return exists && S_ISDIR(st.st_mode) ? move_directory(layer, parent, name, other) : 0;
    case INTEND_TALLY:
        if (!exists)
            unlinkat(layer->folders.links, other, 0);
        return 0;
    default:
        return -EINVAL;
    }
}

int intent_finish(struct layer *layer, int result)
{
    autobuffer struct buffer all = layer->intents;
    layer->intents = (struct buffer){0};
    if (!all.data)
        return result;
    const char *intents[INTENTS_MAX];
    size_t count = 0;
    const char *end = all.data + all.length;
    for (const char *at = all.data; at < end && *at && count < INTENTS_MAX;) {
        const char *other = at + strlen(at) + 1;
        if (other >= end || other + strlen(other) == end)
            break; /* cut short, so nothing followed it */
        intents[count++] = at;
        at = other + strlen(other) + 1;
    }
    AS_SELF(layer);
    int failure = 0;
    while (count-- > 0) {
        const char *intent = intents[count];
        int own = carry_out(layer, (enum intent)intent[0], intent + 1, strchr(intent, '\0') + 1);
        failure = failure ?: own;
    }
    if (ftruncate(layer->intent, 0) < 0)
        failure = -errno;
    return result < 0 || failure == 0 ? result : failure;
}

int intent_recover(struct layer *layer)
{
    int result = file_read_all(layer->intent, 64 << 20, &layer->intents);
    if (result < 0 || layer->intents.length == 0) {
        buffer_free(&layer->intents);
        return result;
    }
    /* What cannot be done now could not have been done then, and would have been an error. */
    result = intent_finish(layer, 0);
    return result == -ENOSPC || result == -EIO ? result : 0;
}
