/* Operations on names and on what they name. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "random-ops.h"

static int base_of(const struct side *side, const struct step *step)
{
    return step->at == NO_HANDLE ? side->root : side->handles[step->at].fd;
}

static void drop_handle(struct handle *handle)
{
    if (handle->map)
        munmap((void *)handle->map, MAPPED_BYTES);
    handle->map = NULL;
    close_fd(&handle->fd);
}

void drop_nameless_paths(struct side sides[2])
{
    for (int i = 0; i < HANDLES; i++) {
        struct stat status;
        int fd = sides[0].handles[i].fd;
        if (fstat(fd, &status) == 0 && status.st_nlink == 0 && (fcntl(fd, F_GETFL) & O_PATH)) {
            drop_handle(&sides[0].handles[i]);
            drop_handle(&sides[1].handles[i]);
        }
    }
}

OPERATION(do_close)
{
    drop_handle(&side->handles[step->handle]);
    return 0;
}

/* Where the kernel opens directories by itself, an unreadable one is refused at its listing. */
static bool is_listing_refused(int fd)
{
    char names[1024];
    bool is_refused = getdents64(fd, names, sizeof names) < 0 && errno == EACCES;
    lseek(fd, 0, SEEK_SET);
    return is_refused;
}

static long keep_open(struct side *side, const struct step *step, int fd)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return -1;
    if (S_ISDIR(status.st_mode) && is_listing_refused(fd)) {
        close(fd);
        errno = EACCES;
        return -1;
    }
    drop_handle(&side->handles[step->handle]);
    side->handles[step->handle] = (struct handle){.fd = fd, .ino = status.st_ino};
    return 0;
}

/* O_NONBLOCK, since the name may be a FIFO's. */
OPERATION(do_open)
{
    int flags = step->operation->flags | O_NONBLOCK;
    return keep_open(side, step, openat(base_of(side, step), step->path, flags, step->mode & 0777));
}

/* The only way to open a file that has no name left. */
OPERATION(do_reopen)
{
    struct fd_path path = file_fd_path(side->handles[step->other_handle].fd);
    return keep_open(side, step, open(path.text, step->operation->flags | O_NONBLOCK));
}

/*
 * Stays clear of what differs on purpose; see sbxfs-files(7). Set-id bits on files are refused. The
 * kernel asks FUSE for no permission to search a cached directory, or to open a FIFO or a socket.
 */
mode_t mode_for(mode_t type, const struct step *step)
{
    if (S_ISDIR(type))
        return (step->mode & 03777) | S_IXUSR;
    return (step->mode & 0777) | (S_ISREG(type) ? 0 : S_IRUSR | S_IWUSR);
}

OPERATION(do_mkdir)
{
    return mkdirat(base_of(side, step), step->path, mode_for(S_IFDIR, step));
}

OPERATION(do_mknod)
{
    mode_t type = (mode_t)step->operation->flags;
    return mknodat(base_of(side, step), step->path, type | mode_for(type, step), 0);
}

OPERATION(do_symlink)
{
    return symlinkat(step->other_path, base_of(side, step), step->path);
}

OPERATION(do_link)
{
    return linkat(base_of(side, step), step->path, side->root, step->other_path,
                  step->operation->flags);
}

OPERATION(do_link_handle)
{
    return linkat(AT_FDCWD, file_fd_path(side->handles[step->handle].fd).text, base_of(side, step),
                  step->path, AT_SYMLINK_FOLLOW);
}

OPERATION(do_remove)
{
    return unlinkat(base_of(side, step), step->path, step->operation->flags);
}

OPERATION(do_rename)
{
    return renameat2(base_of(side, step), step->path, side->root, step->other_path,
                     (unsigned)step->operation->flags);
}

OPERATION(do_stat)
{
    struct stat status;
    if (fstatat(base_of(side, step), step->path, &status, step->operation->flags) != 0)
        return -1;
    describe_stat(&status, seen);
    return 0;
}

OPERATION(do_access)
{
    return faccessat(base_of(side, step), step->path, (int)(step->length % 8), 0);
}

OPERATION(do_readlink)
{
    char target[64];
    ssize_t length = readlinkat(base_of(side, step), step->path, target, sizeof target);
    buffer_append(seen, target, length < 0 ? 0 : (size_t)length);
    return length;
}

OPERATION(do_list)
{
    autoclose int dir = openat(base_of(side, step), step->path, O_RDONLY | O_DIRECTORY);
    return dir < 0 ? -1 : describe_listing(dir, seen);
}

OPERATION(do_truncate)
{
    return truncate(path_through(base_of(side, step), step->path).text, step->offset);
}

OPERATION(do_chmod)
{
    struct stat status;
    mode_t type = fstatat(base_of(side, step), step->path, &status, 0) == 0 ? status.st_mode : 0;
    return fchmodat(base_of(side, step), step->path, mode_for(type, step), 0);
}

OPERATION(do_chown)
{
    uid_t users[] = {(uid_t)-1, getuid(), 1};
    gid_t groups[] = {(gid_t)-1, getgid(), 1};
    return fchownat(base_of(side, step), step->path, users[step->offset % 3],
                    groups[step->length % 3], AT_SYMLINK_NOFOLLOW);
}

OPERATION(do_set_times)
{
    long nanoseconds[] = {UTIME_NOW, UTIME_OMIT, step->length, step->length};
    struct timespec times[] = {{1, 0}, {step->offset, nanoseconds[step->offset % 4]}};
    return utimensat(base_of(side, step), step->path, times, step->operation->flags);
}

static const char *xattr_name(const struct step *step)
{
    return step->offset % 2 ? "user.one" : "user.other";
}

OPERATION(do_set_xattr)
{
    char value[100];
    memset(value, (int)step->offset, sizeof value);
    return lsetxattr(path_through(base_of(side, step), step->path).text, xattr_name(step), value,
                     (size_t)step->length % sizeof value, step->operation->flags);
}

/* The room varies, to meet ERANGE and the question for the size alone. */
OPERATION(do_get_xattr)
{
    char value[100];
    size_t room = (size_t)step->length % 3 * 50;
    ssize_t size = lgetxattr(path_through(base_of(side, step), step->path).text, xattr_name(step),
                             value, room);
    describe_bytes(value, size < 0 || !room ? 0 : (size_t)size, seen);
    return size;
}

OPERATION(do_list_xattrs)
{
    return describe_xattrs(path_through(base_of(side, step), step->path).text, seen);
}

OPERATION(do_remove_xattr)
{
    return lremovexattr(path_through(base_of(side, step), step->path).text, xattr_name(step));
}

const struct operation name_operations[] = {
    {"create", do_open, O_RDWR | O_CREAT, AIM_NEW, 8},
    {"create-excl", do_open, O_WRONLY | O_CREAT | O_EXCL, AIM_NEW, 2},
    {"open-read", do_open, O_RDONLY, AIM_FILE, 5},
    {"open-write", do_open, O_WRONLY, AIM_FILE, 2},
    {"open-both", do_open, O_RDWR, AIM_FILE, 6},
    {"open-append", do_open, O_RDWR | O_APPEND, AIM_FILE, 2},
    {"open-trunc", do_open, O_WRONLY | O_CREAT | O_TRUNC, AIM_FILE, 2},
    {"open-any", do_open, O_RDONLY | O_NOFOLLOW, AIM_ANY, 1},
    {"open-path", do_open, O_PATH | O_NOFOLLOW, AIM_ANY, 1},
    {"open-dir", do_open, O_RDONLY | O_DIRECTORY, AIM_DIRECTORY, 3},
    {"open-tmpfile", do_open, O_RDWR | O_TMPFILE, AIM_DIRECTORY, 1},
    {"reopen-read", do_reopen, O_RDONLY, AIM_ANY, 1},
    {"reopen-both", do_reopen, O_RDWR, AIM_ANY, 1},
    {"close", do_close, 0, AIM_ANY, 1},
    {"mkdir", do_mkdir, 0, AIM_NEW, 6},
    {"mknod", do_mknod, S_IFREG, AIM_NEW, 1},
    {"mkfifo", do_mknod, S_IFIFO, AIM_NEW, 1},
    {"mksocket", do_mknod, S_IFSOCK, AIM_NEW, 1},
    {"symlink", do_symlink, 0, AIM_NEW, 2},
    {"link", do_link, 0, AIM_FILE, 4},
    {"link-any", do_link, 0, AIM_ANY, 1},
    {"link-follow", do_link, AT_SYMLINK_FOLLOW, AIM_ANY, 1},
    {"link-handle", do_link_handle, 0, AIM_NEW, 1},
    {"unlink", do_remove, 0, AIM_ANY, 7},
    {"rmdir", do_remove, AT_REMOVEDIR, AIM_DIRECTORY, 4},
    {"rename", do_rename, 0, AIM_ANY, 6},
    {"rename-dir", do_rename, 0, AIM_DIRECTORY, 3},
    {"rename-noreplace", do_rename, RENAME_NOREPLACE, AIM_ANY, 2},
    {"rename-exchange", do_rename, RENAME_EXCHANGE, AIM_ANY, 4},
    {"stat", do_stat, 0, AIM_ANY, 3},
    {"lstat", do_stat, AT_SYMLINK_NOFOLLOW, AIM_ANY, 3},
    {"access", do_access, 0, AIM_ANY, 2},
    {"readlink", do_readlink, 0, AIM_ANY, 1},
    {"list", do_list, 0, AIM_DIRECTORY, 3},
    {"truncate", do_truncate, 0, AIM_FILE, 3},
    {"chmod", do_chmod, 0, AIM_ANY, 3},
    {"chown", do_chown, 0, AIM_ANY, 1},
    {"set-times", do_set_times, 0, AIM_ANY, 3},
    {"set-link-times", do_set_times, AT_SYMLINK_NOFOLLOW, AIM_ANY, 1},
    {"set-xattr", do_set_xattr, 0, AIM_ANY, 2},
    {"create-xattr", do_set_xattr, XATTR_CREATE, AIM_ANY, 1},
    {"replace-xattr", do_set_xattr, XATTR_REPLACE, AIM_ANY, 1},
    {"get-xattr", do_get_xattr, 0, AIM_ANY, 2},
    {"list-xattrs", do_list_xattrs, 0, AIM_ANY, 1},
    {"remove-xattr", do_remove_xattr, 0, AIM_ANY, 1},
    {0},
};
