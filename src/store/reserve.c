#include "store/reserve.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/cleanup.h"

#define FOLDER "reserve"
#define LOCK FOLDER "/lock"

enum {
    FILES_MAX = 512,
    FILE_BYTES_MAX = 64 << 10,
    BLOCK = 4096,
    /* The reserve takes at most these parts of a small disk. */
    BYTES_DIVISOR = 8,
    INODES_DIVISOR = 4,
    /* On a smaller one, its parts would be too small for any command. */
    DISK_BYTES_MIN = 4 << 20,
    /* With less room than this, a job could fill the disk before another thread has the reserve. */
    PLENTY_BYTES = 1 << 30,
    PLENTY_INODES = 16384,
    /* A disk is short of room with less than this, or than a quarter of a small one. */
    SHORT_BYTES = 256 << 20,
};

/* The files are named by the numbers from 0 up, and come and go at the upper end. */
struct reserve {
    int root;
    unsigned files; /* when it is whole; 0 if this disk gets none */
    off_t file_bytes;
    uint64_t free_bytes, free_inodes; /* when it was opened */
};

struct file_name {
    char text[32];
};

static struct file_name name_of(unsigned index)
{
    struct file_name name;
    snprintf(name.text, sizeof name.text, FOLDER "/%u", index);
    return name;
}

static void close_reserve(struct reserve *reserve)
{
    close_fd(&reserve->root);
}

#define autoreserve AUTO(close_reserve)

static struct reserve open_reserve(const char *root)
{
    struct reserve reserve = {.root = root ? open(root, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1};
    struct statvfs disk;
    if (reserve.root < 0 || fstatvfs(reserve.root, &disk) < 0)
        return reserve;
    uint64_t bytes = (uint64_t)disk.f_blocks * disk.f_frsize;
    /* A file system that makes inodes as it needs them reports none. */
    uint64_t inodes = disk.f_files ? disk.f_files : UINT64_MAX;
    uint64_t blocks = bytes / BYTES_DIVISOR / BLOCK;
    uint64_t files = MIN(MIN(blocks, inodes / INODES_DIVISOR), FILES_MAX);
    if (bytes < DISK_BYTES_MIN || files == 0)
        return reserve;
    reserve.files = (unsigned)files;
    reserve.file_bytes = (off_t)MIN(blocks / files * BLOCK, FILE_BYTES_MAX);
    reserve.free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
    reserve.free_inodes = disk.f_files ? disk.f_favail : UINT64_MAX;
    return reserve;
}

static int take_lock(const struct reserve *reserve, int how)
{
    autoclose int fd = openat(reserve->root, LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 || TEMP_FAILURE_RETRY(flock(fd, how)) < 0 ? -errno : steal_fd(&fd);
}

static bool has_file(const struct reserve *reserve, unsigned index)
{
    return faccessat(reserve->root, name_of(index).text, F_OK, 0) == 0;
}

static unsigned count_files(const struct reserve *reserve)
{
    unsigned low = 0, high = FILES_MAX;
    while (low < high) {
        unsigned middle = (low + high) / 2;
        if (has_file(reserve, middle))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/*
 * Whether as many files would fit beside the reserve. It tries to allocate them, since statvfs()
 * knows neither the user's quota nor what root may use beyond the others.
 */
static bool has_room(const struct reserve *reserve, unsigned files)
{
    if (reserve->free_inodes < files)
        return false;
    off_t bytes = MAX(files, 1) * reserve->file_bytes;
    autoclose int fd = openat(reserve->root, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (fd >= 0 && fallocate(fd, 0, 0, bytes) == 0)
        return true;
    return errno != ENOSPC && errno != EDQUOT && reserve->free_bytes >= (uint64_t)bytes;
}

static bool add_file(const struct reserve *reserve, unsigned index)
{
    struct file_name name = name_of(index);
    autoclose int fd = openat(reserve->root, name.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0 && posix_fallocate(fd, 0, reserve->file_bytes) == 0)
        return true;
    unlinkat(reserve->root, name.text, 0);
    return false;
}

static void grow(const struct reserve *reserve, unsigned files)
{
    for (unsigned index = count_files(reserve); index < files && add_file(reserve, index); index++)
        continue;
}

static void shrink(const struct reserve *reserve, unsigned files)
{
    for (unsigned index = count_files(reserve); index > files; index--)
        unlinkat(reserve->root, name_of(index - 1).text, 0);
}

/* The lock that excludes loans. A first reserve does not take the last room of a disk. */
static int begin_change(const struct reserve *reserve)
{
    int lock = take_lock(reserve, LOCK_EX | LOCK_NB);
    if (lock != -ENOENT || !has_room(reserve, 2 * reserve->files))
        return lock;
    mkdirat(reserve->root, FOLDER, 0700);
    return take_lock(reserve, LOCK_EX | LOCK_NB);
}

/*
 * Fills it if that leaves new work as much room as releasing the quarter would give. Otherwise it
 * grows to `least` files, whatever that leaves, and says false.
 */
static bool refill(const struct reserve *reserve, unsigned least)
{
    unsigned missing = reserve->files - MIN(count_files(reserve), reserve->files);
    bool fits = has_room(reserve, missing + reserve->files / 4);
    grow(reserve, fits ? reserve->files : least);
    return fits;
}

static unsigned owners_files(const struct reserve *reserve)
{
    return reserve->files - reserve->files / 4;
}

static void fill(const char *root, unsigned least)
{
    autoreserve struct reserve reserve = open_reserve(root);
    autoclose int lock = reserve.files ? begin_change(&reserve) : -1;
    if (lock >= 0)
        refill(&reserve, MAX(least, owners_files(&reserve)));
}

void reserve_fill(const char *root)
{
    fill(root, 0);
}

bool reserve_prepare(const char *root, bool for_work)
{
    autoreserve struct reserve reserve = open_reserve(root);
    if (!reserve.files)
        return false;
    if (reserve.free_bytes >= PLENTY_BYTES && reserve.free_inodes >= PLENTY_INODES)
        return !has_file(&reserve, reserve.files - 1);
    autoclose int lock = begin_change(&reserve);
    if (lock >= 0 && !refill(&reserve, owners_files(&reserve)) && for_work)
        shrink(&reserve, owners_files(&reserve));
    return false;
}

bool reserve_disk_is_short(const char *root)
{
    autoreserve struct reserve reserve = open_reserve(root);
    struct statvfs disk;
    if (reserve.root < 0 || fstatvfs(reserve.root, &disk) < 0)
        return false;
    return disk.f_bavail < MIN(disk.f_blocks / 4, SHORT_BYTES / MAX(disk.f_frsize, 1)) ||
           disk.f_favail < MIN(disk.f_files / 4, PLENTY_INODES) ||
           (reserve.files && !has_room(&reserve, reserve.files));
}

static struct reserve_loan borrow(const char *root, bool to_start)
{
    autoreserve struct reserve reserve = open_reserve(root);
    if (!reserve.files || has_room(&reserve, reserve.files / 2))
        return (struct reserve_loan){0};
    autoclose int lock = take_lock(&reserve, LOCK_SH);
    char *copy = lock < 0 ? NULL : strdup(root);
    if (!copy)
        return (struct reserve_loan){0};
    unsigned files = count_files(&reserve);
    shrink(&reserve, to_start ? 0 : MAX(files / 2, reserve.files / 16));
    return (struct reserve_loan){copy, steal_fd(&lock), files};
}

struct reserve_loan reserve_borrow(const char *root)
{
    return borrow(root, false);
}

struct reserve_loan reserve_borrow_to_start(const char *root)
{
    return borrow(root, true);
}

void reserve_return(struct reserve_loan *loan)
{
    autofree char *root = steal_pointer(&loan->root);
    if (!root)
        return;
    close_fd(&loan->lock);
    fill(root, loan->files);
}
