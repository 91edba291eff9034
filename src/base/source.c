/* A host directory as a source. Every call resolves its path from the root, so none goes stale. */
#include "base/source.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "base/traits.h"

struct directory {
    struct source source;
    int root;
    dev_t local_dev; /* the root's, if that file system has nothing to sync; else 0 */
};

struct open_directory {
    struct source_dir dir;
    int fd;
    dev_t dev;
    bool is_local;
};

static const struct source_ops directory_ops;

static int root_of(struct source *source)
{
    return ((struct directory *)source)->root;
}

/*
 * Entering a mount of sbxfs would wait on this very daemon, or show another session's view.
 * A statx() that asks for nothing sends that mount no request.
 */
static bool is_own_mount(int dir, const char *name, dev_t known_good)
{
    struct statx st;
    int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
    if (statx(dir, name, flags, 0, &st) < 0)
        return false;
    dev_t dev = makedev(st.stx_dev_major, st.stx_dev_minor);
    return dev != known_good && mountinfo_is_sbxfs(dev);
}

/* The slow way, for a path that crosses a mount: a look before each step. */
static int open_across_mounts(int root, const char *path, int flags, mode_t mode)
{
    autoclose int reached = -1;
    for (int dir = root;; dir = reached) {
        size_t length = strcspn(path, "/");
        autofree char *name = strndup(path, length);
        if (!name)
            return -ENOMEM;
        bool last = !path[length];
        int step_flags = last ? flags : O_PATH | O_DIRECTORY;
        int next = file_open_beneath(dir, name, step_flags, mode, RESOLVE_NO_XDEV);
        if (next == -EXDEV)
            next = is_own_mount(dir, name, 0) ? -ENOENT
                                              : file_open_beneath(dir, name, step_flags, mode, 0);
        if (last || next < 0)
            return next;
        close_fd(&reached);
        reached = next;
        path += length + 1;
    }
}

static int resolve(struct source *source, const char *path, int flags, mode_t mode)
{
    int fd = file_open_beneath(root_of(source), path, flags, mode, RESOLVE_NO_XDEV);
    return fd == -EXDEV ? open_across_mounts(root_of(source), path, flags, mode) : fd;
}

/* The directory that holds a path. `owned` is closed by scope; the root is only lent. */
struct parent {
    int fd;
    int owned;
    const char *name;
};

static void parent_close(struct parent *parent)
{
    close_fd(&parent->owned);
}

#define autoparent AUTO(parent_close)

static struct parent open_parent(struct source *source, const char *path)
{
    const char *name = path_name(path);
    if (name == path)
        return (struct parent){root_of(source), -1, name};
    autofree char *dir = strndup(path, (size_t)(name - path - 1));
    int fd = dir ? resolve(source, dir, O_PATH | O_DIRECTORY, 0) : -ENOMEM;
    return (struct parent){fd, fd, name};
}

static int directory_open(struct source *source, const char *path, int flags, mode_t mode,
                          bool change UNUSED, struct source_file *file)
{
    autoclose int fd = resolve(source, path, flags & ~O_TRUNC, mode);
    if (fd < 0)
        return fd;
    file->borrowed = false;
    return fstat(fd, &file->st) < 0 ? -errno : steal_fd(&fd);
}

static int directory_make(struct source *source, const char *path, mode_t mode, const char *target)
{
    autoparent struct parent parent = open_parent(source, path);
    if (parent.fd < 0)
        return parent.fd;
    int result = S_ISDIR(mode)   ? mkdirat(parent.fd, parent.name, mode & 07777)
                 : S_ISLNK(mode) ? symlinkat(target, parent.fd, parent.name)
                                 : mknodat(parent.fd, parent.name, mode, 0);
    return result < 0 ? -errno : 0;
}

static int directory_link(struct source *source, int fd, const char *path)
{
    autoparent struct parent parent = open_parent(source, path);
    if (parent.fd < 0)
        return parent.fd;
    /* The link in /proc leads to the opened file itself, even if that is a symlink. */
    int result = linkat(AT_FDCWD, file_fd_path(fd).text, parent.fd, parent.name, AT_SYMLINK_FOLLOW);
    return result < 0 ? -errno : 0;
}

static int directory_remove(struct source *source, const char *path, bool is_dir)
{
    autoparent struct parent parent = open_parent(source, path);
    if (parent.fd < 0)
        return parent.fd;
    return unlinkat(parent.fd, parent.name, is_dir ? AT_REMOVEDIR : 0) < 0 ? -errno : 0;
}

static int directory_rename(struct source *source, const char *from, const char *to, unsigned flags)
{
    autoparent struct parent old = open_parent(source, from);
    autoparent struct parent new = open_parent(source, to);
    if (old.fd < 0 || new.fd < 0)
        return old.fd < 0 ? old.fd : new.fd;
    return renameat2(old.fd, old.name, new.fd, new.name, flags) < 0 ? -errno : 0;
}

static int directory_open_host_dir(struct source *source, const char *path)
{
    return resolve(source, path, O_PATH | O_DIRECTORY, 0);
}

static int directory_dir_open(struct source *source, const char *path, struct source_dir **out)
{
    struct source_file file = {0};
    autoclose int fd = directory_open(source, path, O_PATH | O_DIRECTORY, 0, false, &file);
    if (fd < 0)
        return fd;
    struct open_directory *dir = malloc(sizeof *dir);
    if (!dir)
        return -ENOMEM;
    *dir = (struct open_directory){{&directory_ops},
                                   steal_fd(&fd),
                                   file.st.st_dev,
                                   file.st.st_dev == ((struct directory *)source)->local_dev};
    *out = &dir->dir;
    return 0;
}

static int directory_dir_list(struct source_dir *base, source_entry_fn *each, void *context)
{
    autodir struct dir dir = dir_open(((struct open_directory *)base)->fd, "");
    EACH_DIR_ENTRY (entry, &dir) {
        base->position = dir.position;
        base->next_position = entry->d_off;
        int result = each(context, entry->d_name, entry->d_type, entry->d_ino);
        if (result != 0)
            return result;
    }
    return dir.error;
}

/* Like fstatat(), but it sends no request to whatever may be mounted on `name`. */
static int stat_unsynced(int dir, const char *name, struct stat *st)
{
    struct statx found;
    int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
    if (statx(dir, name, flags, STATX_BASIC_STATS, &found) < 0)
        return -errno;
    *st = (struct stat){
        .st_dev = makedev(found.stx_dev_major, found.stx_dev_minor),
        .st_ino = found.stx_ino,
        .st_mode = found.stx_mode,
        .st_nlink = found.stx_nlink,
        .st_uid = found.stx_uid,
        .st_gid = found.stx_gid,
        .st_rdev = makedev(found.stx_rdev_major, found.stx_rdev_minor),
        .st_size = (off_t)found.stx_size,
        .st_blksize = (blksize_t)found.stx_blksize,
        .st_blocks = (blkcnt_t)found.stx_blocks,
        .st_atim = {found.stx_atime.tv_sec, found.stx_atime.tv_nsec},
        .st_mtim = {found.stx_mtime.tv_sec, found.stx_mtime.tv_nsec},
        .st_ctim = {found.stx_ctime.tv_sec, found.stx_ctime.tv_nsec},
    };
    return 0;
}

static int directory_dir_stat(struct source_dir *base, const char *name, struct source_file *file)
{
    struct open_directory *dir = (struct open_directory *)base;
    file->borrowed = false;
    if (dir->is_local && stat_unsynced(dir->fd, name, &file->st) == 0 &&
        file->st.st_dev == dir->dev)
        return 0;
    if (is_own_mount(dir->fd, name, dir->dev))
        return -ENOENT;
    return fstatat(dir->fd, name, &file->st, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

static void directory_dir_close(struct source_dir *base)
{
    close(((struct open_directory *)base)->fd);
    free(base);
}

static int directory_statfs(struct source *source, struct statvfs *space)
{
    return fstatvfs(root_of(source), space) < 0 ? -errno : 0;
}

static void directory_free(struct source *source)
{
    close(root_of(source));
    free(source);
}

static const struct source_ops directory_ops = {
    .open = directory_open,
    .make = directory_make,
    .link = directory_link,
    .remove = directory_remove,
    .rename = directory_rename,
    .open_host_dir = directory_open_host_dir,
    .dir_open = directory_dir_open,
    .dir_list = directory_dir_list,
    .dir_stat = directory_dir_stat,
    .dir_close = directory_dir_close,
    .statfs = directory_statfs,
    .free = directory_free,
};

struct source *source_open_directory(const char *path)
{
    autoclose int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct directory *directory = root < 0 ? NULL : malloc(sizeof *directory);
    if (!directory)
        return NULL;
    struct stat st;
    dev_t local_dev = fstat(root, &st) == 0 && !traits_of(root).remote ? st.st_dev : 0;
    *directory = (struct directory){{&directory_ops}, steal_fd(&root), local_dev};
    return &directory->source;
}

int source_open(struct source *source, const char *path, int flags, struct stat *st)
{
    struct source_file file;
    int fd = source->ops->open(source, path, flags, 0, false, &file);
    if (fd >= 0 && st)
        *st = file.st;
    return fd;
}

void source_free(struct source *source)
{
    if (source)
        source->ops->free(source);
}
