/* Operations on open files, which may have been renamed or removed since. */
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/xattr.h>

#include "random-ops.h"

static char block[8 * MAX_LENGTH];

static int fd_of(const struct side *side, const struct step *step)
{
    return side->handles[step->handle].fd;
}

/* The size of a regular file; otherwise -1. */
static long size_of(int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return -1;
    errno = EINVAL;
    return S_ISREG(status.st_mode) ? status.st_size : -1;
}

static void fill(char *data, const struct step *step, long length)
{
    for (long i = 0; i < length; i++)
        data[i] = (char)(1 + (step->offset + step->length + i) % 251);
}

OPERATION(do_write)
{
    /* Appends would otherwise outgrow what a comparison reads. */
    if (size_of(fd_of(side, step)) > 4 * MAX_LENGTH)
        return 0;
    fill(block, step, step->length);
    return pwrite(fd_of(side, step), block, (size_t)step->length, step->offset);
}

OPERATION(do_read)
{
    ssize_t length = pread(fd_of(side, step), block, (size_t)step->length, step->offset);
    describe_bytes(block, length < 0 ? 0 : (size_t)length, seen);
    return length;
}

OPERATION(do_fstat)
{
    struct stat status;
    if (fstat(fd_of(side, step), &status) != 0)
        return -1;
    describe_stat(&status, seen);
    if (status.st_ino != side->handles[step->handle].ino)
        buffer_puts(seen, " and a new inode number");
    return 0;
}

OPERATION(do_ftruncate)
{
    return ftruncate(fd_of(side, step), step->offset);
}

OPERATION(do_fchmod)
{
    struct stat status;
    mode_t type = fstat(fd_of(side, step), &status) == 0 ? status.st_mode : 0;
    return fchmod(fd_of(side, step), mode_for(type, step));
}

OPERATION(do_futimens)
{
    struct timespec times[] = {{0, UTIME_OMIT}, {step->offset, step->length}};
    return futimens(fd_of(side, step), times);
}

OPERATION(do_fxattr)
{
    if (step->offset % 2)
        return fgetxattr(fd_of(side, step), "user.one", block, 100);
    return fsetxattr(fd_of(side, step), "user.one", "value", (size_t)step->length % 6, 0);
}

OPERATION(do_fsync)
{
    return fdatasync(fd_of(side, step));
}

/* Makes the next read come from the source. */
OPERATION(do_drop_pages)
{
    errno = posix_fadvise(fd_of(side, step), 0, 0, POSIX_FADV_DONTNEED);
    return errno ? -1 : 0;
}

OPERATION(do_flist)
{
    struct stat status;
    if (fstat(fd_of(side, step), &status) != 0 || !S_ISDIR(status.st_mode))
        return 0;
    return describe_listing(fd_of(side, step), seen);
}

/* Filesystems differ in whether a call that changes no byte counts as a change. */
static long touched(int fd, long result)
{
    int saved = errno;
    futimens(fd, NULL);
    errno = saved;
    return result;
}

OPERATION(do_fallocate)
{
    int fd = fd_of(side, step);
    return touched(fd, fallocate(fd, step->operation->flags, step->offset, step->length));
}

/* One call may copy less than it was asked to. */
OPERATION(do_copy_range)
{
    off_t from = step->offset / 2;
    off_t to = step->offset;
    long copied = 0;
    while (copied < step->length) {
        ssize_t length =
            copy_file_range(side->handles[step->other_handle].fd, &from, fd_of(side, step), &to,
                            (size_t)(step->length - copied), 0);
        if (length <= 0)
            return touched(fd_of(side, step), length < 0 ? -1 : copied);
        copied += length;
    }
    return copied;
}

/* Where the holes lie is the filesystem's choice; reading only the rest must give the content. */
OPERATION(do_read_sparse)
{
    int fd = fd_of(side, step);
    long size = size_of(fd);
    if (size < 0)
        return -1;
    memset(block, 0, (size_t)size);
    for (off_t start, end = 0; (start = lseek(fd, end, SEEK_DATA)) >= 0;) {
        end = lseek(fd, start, SEEK_HOLE);
        if (end <= start || end > size)
            return end;
        if (pread(fd, block + start, (size_t)(end - start), start) < 0)
            break;
    }
    /* Without read access the outcome would depend on whether there is any data. */
    if ((fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY)
        return 0;
    describe_bytes(block, (size_t)size, seen);
    return errno == ENXIO ? size : -1;
}

OPERATION(do_seek_end)
{
    return size_of(fd_of(side, step)) < 0 ? -1 : lseek(fd_of(side, step), 0, SEEK_END);
}

OPERATION(do_map_read)
{
    int fd = fd_of(side, step);
    long size = size_of(fd);
    if (size <= 0)
        return size;
    char *map = mmap(NULL, (size_t)size, PROT_READ, step->operation->flags, fd, 0);
    if (map == MAP_FAILED)
        return -1;
    describe_bytes(map, (size_t)size, seen);
    return munmap(map, (size_t)size);
}

OPERATION(do_map_write)
{
    int fd = fd_of(side, step);
    long size = size_of(fd);
    if (size <= 0)
        return size;
    char *map = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (map == MAP_FAILED)
        return -1;
    long start = step->offset % size;
    fill(map + start, step, step->length < size - start ? step->length : size - start);
    return touched(fd, munmap(map, (size_t)size));
}

/* A mapping that stays must show what is written to the file later. */
OPERATION(do_map_peek)
{
    struct handle *handle = &side->handles[step->handle];
    long size = size_of(handle->fd);
    if (size < 0)
        return -1;
    if (!handle->map) {
        char *map = mmap(NULL, MAPPED_BYTES, PROT_READ, MAP_SHARED, handle->fd, 0);
        if (map == MAP_FAILED)
            return -1;
        handle->map = map;
    }
    describe_bytes(handle->map, size < MAPPED_BYTES ? (size_t)size : MAPPED_BYTES, seen);
    return 0;
}

OPERATION(do_flock)
{
    return flock(fd_of(side, step), step->operation->flags | LOCK_NB);
}

OPERATION(do_lock_range)
{
    struct flock range = {
        .l_type = (short)step->operation->flags,
        .l_start = step->offset % 4,
        .l_len = step->length % 4,
    };
    return fcntl(fd_of(side, step), F_OFD_SETLK, &range);
}

const struct operation data_operations[] = {
    {"write", do_write, 0, AIM_ANY, 16},
    {"read", do_read, 0, AIM_ANY, 8},
    {"fstat", do_fstat, 0, AIM_ANY, 6},
    {"ftruncate", do_ftruncate, 0, AIM_ANY, 3},
    {"fchmod", do_fchmod, 0, AIM_ANY, 1},
    {"futimens", do_futimens, 0, AIM_ANY, 2},
    {"fxattr", do_fxattr, 0, AIM_ANY, 2},
    {"fsync", do_fsync, 0, AIM_ANY, 1},
    {"drop-pages", do_drop_pages, 0, AIM_ANY, 1},
    {"flist", do_flist, 0, AIM_ANY, 4},
    {"allocate", do_fallocate, 0, AIM_ANY, 1},
    {"reserve", do_fallocate, FALLOC_FL_KEEP_SIZE, AIM_ANY, 1},
    {"punch-hole", do_fallocate, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, AIM_ANY, 2},
    {"zero-range", do_fallocate, FALLOC_FL_ZERO_RANGE, AIM_ANY, 1},
    {"copy-range", do_copy_range, 0, AIM_ANY, 4},
    {"read-sparse", do_read_sparse, 0, AIM_ANY, 2},
    {"seek-end", do_seek_end, 0, AIM_ANY, 1},
    {"map-shared", do_map_read, MAP_SHARED, AIM_ANY, 2},
    {"map-private", do_map_read, MAP_PRIVATE, AIM_ANY, 1},
    {"map-write", do_map_write, 0, AIM_ANY, 3},
    {"map-peek", do_map_peek, 0, AIM_ANY, 3},
    {"flock-shared", do_flock, LOCK_SH, AIM_ANY, 1},
    {"flock-exclusive", do_flock, LOCK_EX, AIM_ANY, 1},
    {"flock-release", do_flock, LOCK_UN, AIM_ANY, 1},
    {"lock-read", do_lock_range, F_RDLCK, AIM_ANY, 1},
    {"lock-write", do_lock_range, F_WRLCK, AIM_ANY, 1},
    {"lock-release", do_lock_range, F_UNLCK, AIM_ANY, 1},
    {0},
};
