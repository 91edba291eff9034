/*
 * The layer over the new snapshot. It starts with what stays of the old one. The rest is done to it
 * as a session would do it, so that the layer itself records the new bases.
 */
#include <fcntl.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/file_copy.h"
#include "base/path.h"
#include "draft/content.h"
#include "draft/layer/layer.h"
#include "draft/review/apply/rebuild.h"
#include "draft/update/internal.h"

enum {
    NS_PER_S = 1000000000
};

static int open_own(struct source *successor, const char *path, int flags, mode_t mode)
{
    struct source_file file;
    return successor->ops->open(successor, path, flags, mode, true, &file);
}

static int make_parents(struct source *successor, const char *path, const struct side *model)
{
    autofree char *parent = content_parent(path);
    autoclose int fd = parent ? source_open(successor, parent, O_PATH, NULL) : -ENOMEM;
    if (fd != -ENOENT)
        return fd < 0 ? fd : 0;
    int result = make_parents(successor, parent, model)
                     ?: successor->ops->make(successor, parent, S_IFDIR | 0755, NULL);
    fd = result ?: open_own(successor, parent, O_PATH, 0);
    return fd < 0 ? fd : content_set_owner(fd, model->uid, model->gid);
}

/* With `mtime_ns` 0 the file keeps the time at which it was written. */
static int set_attributes(int fd, const struct side *side, uint64_t mtime_ns)
{
    struct timespec time = {(time_t)(mtime_ns / NS_PER_S), (long)(mtime_ns % NS_PER_S)};
    struct fd_path path = file_fd_path(fd);
    int result = content_set_owner(fd, side->uid, side->gid);
    if (result < 0 || S_ISLNK(side->mode))
        return result;
    if (chmod(path.text, side->mode & 07777) < 0 ||
        (mtime_ns && utimensat(AT_FDCWD, path.text, (struct timespec[]){time, time}, 0) < 0))
        return -errno;
    return 0;
}

static int fill(int fd, const struct side *side)
{
    if (side->where == SIDE_MEMORY)
        return file_write_all(fd, side->data, side->size);
    autoclose int from = side_open(side, O_RDONLY);
    if (from >= 0)
        content_copy_xattrs(from, fd, true);
    return from < 0 ? from : file_copy(from, fd);
}

static int make(struct source *successor, const char *path, const struct side *side)
{
    if (S_ISREG(side->mode))
        return open_own(successor, path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    autobuffer struct buffer target = {0};
    int result = S_ISLNK(side->mode) ? side_read(side, &target) : 0;
    result = result ?: successor->ops->make(successor, path, side->mode, target.data);
    return result ?: open_own(successor, path, O_PATH, 0);
}

int successor_put(struct source *successor, const char *path, const struct side *side)
{
    int result =
        make_parents(successor, path, side) ?: successor->ops->remove(successor, path, false);
    if (result == -EISDIR)
        result = successor->ops->remove(successor, path, true);
    autoclose int fd = result < 0 && result != -ENOENT ? result : make(successor, path, side);
    result = fd < 0 ? fd : S_ISREG(side->mode) ? fill(fd, side) : 0;
    return result ?: set_attributes(fd, side, side->mtime_ns);
}

/* In place, so that the file stays tied to its origin and a later merge can follow a rename. */
static int overwrite(struct source *successor, const char *path, const struct side *side)
{
    autoclose int own = open_own(successor, path, O_PATH | O_TRUNC, 0);
    if (own < 0 || chmod(file_fd_path(own).text, 0600) < 0)
        return own < 0 ? own : -errno;
    autoclose int fd = open(file_fd_path(own).text, O_WRONLY | O_TRUNC | O_CLOEXEC);
    return fd < 0 ? -errno : fill(fd, side) ?: set_attributes(fd, side, side->mtime_ns);
}

/* Where a file that the session renamed waits while the names around it change. */
static struct short_name waiting_name(const struct change *to)
{
    struct short_name name;
    snprintf(name.text, sizeof name.text, ".sbxfs-update-%" PRIxPTR, (uintptr_t)to);
    return name;
}

static bool is_renamed(const struct change *change)
{
    return change && change->from && change->acts && change->from->acts &&
           S_ISREG(change->result.mode);
}

/* Children come first. */
static int clear(struct source *successor, const struct change *change)
{
    const struct source_ops *ops = successor->ops;
    bool is_dir = side_is_dir(&change->host);
    if (is_renamed(change->to))
        return ops->rename(successor, change->path, waiting_name(change->to).text,
                           RENAME_NOREPLACE);
    if (change->acts && side_exists(&change->host) &&
        !side_same_type(&change->host, &change->result))
        return ops->remove(successor, change->path, is_dir);
    /* The merge has left a directory that the session lacks, and all in it may be gone by now. */
    if (change->fate != FATE_CHOSEN || !is_dir || side_exists(&change->draft) ||
        !(change->holds_kept || change->has_acting_child))
        return 0;
    int result = ops->remove(successor, change->path, true);
    return result == -ENOTEMPTY ? 0 : result;
}

/* Parents come first. A directory stays open until finish_directory(). */
static int place(struct source *successor, const struct change *change)
{
    struct side side = change->result;
    if (!change->acts || !side_exists(&side))
        return 0;
    if (side_is_dir(&side)) {
        int result = make_parents(successor, change->path, &side)
                         ?: successor->ops->make(successor, change->path, S_IFDIR | 0700, NULL);
        return result == -EEXIST ? 0 : result;
    }
    /* Build tools must see that it has changed. */
    side.mtime_ns = change->is_merged ? 0 : side.mtime_ns;
    if (is_renamed(change)) {
        int result =
            make_parents(successor, change->path, &side)
                ?: successor->ops->rename(successor, waiting_name(change).text, change->path, 0);
        if (result != -ENOENT)
            return result ?: overwrite(successor, change->path, &side);
    }
    bool is_copy = change->is_tagged && !change_is_moved(change) && S_ISREG(side.mode) &&
                   S_ISREG(change->host.mode);
    return (is_copy ? overwrite : successor_put)(successor, change->path, &side);
}

static int finish_directory(struct source *successor, const struct change *change)
{
    if (!change->acts || !side_is_dir(&change->result))
        return 0;
    autoclose int fd = open_own(successor, change->path, O_PATH, 0);
    autoclose int old = side_open(&change->result, O_PATH);
    if (fd >= 0 && old >= 0)
        content_copy_xattrs(old, fd, true);
    return fd < 0 ? fd : set_attributes(fd, &change->result, change->result.mtime_ns);
}

static int redo_changes(const struct update_layer *layer, struct error *err)
{
    int result;
    EACH_CHANGE_BACKWARDS (change, layer->overlay) {
        /* An ignored directory that the session removed stays removed, with all that is in it. */
        if ((result = clear(layer->successor, change)) < 0 && !content_is_gone(result))
            return change_fail(change, result, "remove the draft's", err);
    }
    EACH_CHANGE (change, layer->overlay) {
        if (change->parent && (result = place(layer->successor, change)) < 0)
            return change_fail(change, result, "write the draft's", err);
    }
    EACH_CHANGE_BACKWARDS (change, layer->overlay) {
        if ((result = finish_directory(layer->successor, change)) < 0)
            return change_fail(change, result, "write the draft's", err);
    }
    return 0;
}

struct source *successor_open_layer(const struct update *update, const struct overlay *overlay,
                                    const char *dir, struct error *err)
{
    const struct manifest *manifest = &overlay->manifest;
    struct source *host = dir ? source_open_directory(manifest->host_dir) : NULL;
    if (!host) {
        error_fill_system(err, errno, "cannot open %s", manifest->host_dir);
        return NULL;
    }
    struct draft_options options = {
        dir,       manifest->mount_path, manifest->host_dir,
        geteuid(), .is_holder = true,    .workspace = update->review->workspace};
    return draft_open(host, &options, err);
}

int successor_build(const struct update *update, struct update_layer *layer, struct error *err)
{
    const struct overlay *overlay = layer->overlay;
    autofree char *dir = path_join(update->scratch, overlay->name);
    autoclose int top = dir && mkdir(dir, 0700) == 0 ? open(dir, O_PATH | O_CLOEXEC) : -1;
    int result = top < 0 ? -errno : pin_write(top, FORMAT_PIN, &layer->pin);
    if (result < 0)
        return change_fail(overlay->changes, result, "update the draft of", err);
    if ((result = rebuild_over(overlay, top, layer->sides[REPLAY_HOST], err)) < 0)
        return result;
    layer->successor = successor_open_layer(update, overlay, dir, err);
    return layer->successor ? redo_changes(layer, err) : error_value(err->number);
}

/* An update gives `close` no new reason to refuse. */
int successor_finish(const struct update *update, struct update_layer *layer, struct error *err)
{
    const struct overlay *overlay = layer->overlay;
    source_free(steal_pointer(&layer->successor));
    if (faccessat(overlay->roots.folders.top, FORMAT_CHANGED, F_OK, 0) == 0 || errno != ENOENT)
        return 0;
    autofree char *mark = text_format("%s/%s/" FORMAT_CHANGED, update->scratch, overlay->name);
    return mark && (unlink(mark) == 0 || errno == ENOENT)
               ? 0
               : change_fail(overlay->changes, errno, "update the draft of", err);
}
