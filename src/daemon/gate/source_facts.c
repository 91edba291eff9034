/* Asking a source for attributes and state. None of this opens content or changes a file. */
#include <fcntl.h>
#include <sys/param.h>

#include "base/path.h"
#include "daemon/gate/internal.h"
#include "daemon/gate/placeholders.h"
#include "daemon/gate/view_tree.h"

static struct source *source_of(const struct volume *volume)
{
    return volume ? volume->source : NULL;
}

static int stat_in_source(struct judged_path *judged, struct source_dir *open, struct stat *st)
{
    struct source *source = judged->volume->source;
    struct source_file file = {0};
    int result = -ESTALE;
    if (source && open && !judged->is_top) {
        result = open->ops->dir_stat(open, path_name(judged->path), &file);
    } else if (source && source->ops->stat) {
        result = source->ops->stat(source, judged->path, &file);
    } else if (source) {
        autoclose int fd = source->ops->open(source, judged->path, O_PATH, 0, false, &file);
        result = MIN(fd, 0);
    }
    *st = file.st;
    judged->is_borrowed = file.borrowed;
    return result;
}

int gate_stat(const struct call *call, struct judged_path *judged, struct source_dir *open,
              struct stat *st)
{
    ASSERT_LOCKED(LOCK_SESSION);
    if (judged_path_placeholder(judged))
        return placeholders_look(call, judged, st);
    const struct volume *volume = judged->volume;
    int result = volume && !volume->is_absent ? stat_in_source(judged, open, st) : -ENOENT;
    if (!judged->view_path)
        return result;
    mode_t type = judged->is_top && volume && volume->leaf ? S_IFREG : S_IFDIR;
    if (result == 0 && (st->st_mode & S_IFMT) == type)
        return 0;
    if (judged->is_top && source_of(volume))
        return result < 0 ? result : -ENOENT;
    if (!judged->is_top)
        judged->volume = NULL;
    view_tree_stat(call->session, judged->view_path, type | (judged->is_control ? 0500 : 0555), st);
    return 0;
}

int gate_describe(const struct volume *volume, int fd, struct source_file *file)
{
    struct source *source = volume->source;
    if (source && source->ops->describe && !file->borrowed)
        return source->ops->describe(source, fd, file);
    return fstat(fd, &file->st) < 0 ? -errno : 0;
}

void gate_find_host_dir(const struct judged_path *dir, int *fd)
{
    struct source *source = source_of(dir->volume);
    if (!source || !volume_copies_on_write(dir->volume))
        return;
    close_fd(fd);
    *fd = source->ops->open_host_dir(source, dir->path);
}

bool gate_follows_host(const struct judged_path *dir)
{
    struct source *source = source_of(dir->volume);
    return source && (!source->ops->follows_host || source->ops->follows_host(source, dir->path));
}

bool gate_reserves_xattr(const struct volume *volume, const char *name)
{
    const struct source *source = source_of(volume);
    return source && source->ops->reserves_xattr && source->ops->reserves_xattr(name);
}

bool gate_has_moved_directory(const struct volume *volume)
{
    struct source *source = source_of(volume);
    return source && source->ops->has_moved_directory && source->ops->has_moved_directory(source);
}

bool gate_was_rearranged(const struct volume *volume)
{
    struct source *source = source_of(volume);
    return source && source->ops->was_rearranged && source->ops->was_rearranged(source);
}

int gate_sync(const struct volume *volume)
{
    struct source *source = source_of(volume);
    return source && source->ops->sync ? source->ops->sync(source) : 0;
}

int gate_statfs(const struct volume *volume, struct statvfs *space)
{
    struct source *source = source_of(volume);
    if (!source)
        return 0;
    if (source->ops->statfs(source, space) < 0)
        return -EIO;
    autocharge struct charge charge = charge_begin(volume);
    for (size_t i = 0; i < charge.count && space->f_frsize; i++) {
        uint64_t total, available;
        quota_space(charge.quotas[i], &total, &available);
        if (total == 0)
            continue;
        space->f_blocks = MIN(space->f_blocks, total / space->f_frsize);
        space->f_bavail = space->f_bfree = MIN(space->f_bavail, available / space->f_frsize);
    }
    return 0;
}

struct quota_change gate_refund(const struct charge *charge, struct source *source,
                                const char *path, struct stat *st)
{
    struct source_file file = {0};
    autoclose int fd =
        charge->count ? source->ops->open(source, path, O_PATH, 0, false, &file) : -1;
    if (fd < 0 || file.borrowed || file.is_copied_elsewhere || fstat(fd, st) < 0)
        return (struct quota_change){0};
    return (struct quota_change){.file = st, .names = -1, .is_dir = S_ISDIR(st->st_mode)};
}
