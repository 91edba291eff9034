#include "base/dir.h"

#include "base/file.h"
#include "base/path.h"

enum {
    BLOCK = 32768
};

_Static_assert(offsetof(struct dirent, d_name) == offsetof(struct dirent64, d_name),
               "getdents64() must fill a struct dirent");

struct dir dir_adopt(int fd)
{
    return fd < 0 ? (struct dir){.fd = -1, .error = fd} : (struct dir){.fd = fd};
}

struct dir dir_open(int at, const char *path)
{
    if (!path)
        return dir_adopt(-ENOMEM);
    int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    int fd = openat(at, *path ? path : ".", flags);
    /* Looking up "." needs search permission, which listing does not. */
    if (fd < 0 && errno == EACCES && !*path)
        fd = open(file_fd_path(at).text, flags);
    return dir_adopt(fd < 0 ? -errno : fd);
}

static int is_child(const struct dirent *entry)
{
    return !path_is_dot(entry->d_name);
}

struct dir dir_open_sorted(int at, const char *path)
{
    struct dir dir = dir_open(at, path);
    if (dir.error)
        return dir;
    int count = scandirat(at, *path ? path : ".", &dir.sorted, is_child, alphasort);
    if (count < 0)
        dir.error = -errno;
    dir.is_sorted = true;
    dir.end = count < 0 ? 0 : (size_t)count;
    return dir;
}

void dir_reverse(struct dir *dir)
{
    for (size_t low = 0, high = dir->end; dir->is_sorted && low + 1 < high; low++, high--) {
        struct dirent *entry = dir->sorted[low];
        dir->sorted[low] = dir->sorted[high - 1];
        dir->sorted[high - 1] = entry;
    }
}

/* Not readdir(3): opening its stream costs the daemon more system calls for each listing. */
static bool read_block(struct dir *dir)
{
    if (!dir->error && !dir->block && !(dir->block = malloc(BLOCK)))
        dir->error = -ENOMEM;
    ssize_t got = dir->error ? 0 : getdents64(dir->fd, dir->block, BLOCK);
    if (got < 0)
        dir->error = -errno;
    dir->at = 0;
    dir->end = got < 0 ? 0 : (size_t)got;
    return got > 0;
}

const struct dirent *dir_next(struct dir *dir)
{
    if (dir->is_sorted)
        return dir->at < dir->end ? dir->sorted[dir->at++] : NULL;
    while (dir->at < dir->end || read_block(dir)) {
        const struct dirent *entry = (const struct dirent *)(dir->block + dir->at);
        dir->at += entry->d_reclen;
        dir->position = dir->next_position;
        dir->next_position = entry->d_off;
        if (is_child(entry))
            return entry;
    }
    return NULL;
}

void dir_close(struct dir *dir)
{
    while (dir->is_sorted && dir->end > 0)
        cleanup_free(&dir->sorted[--dir->end]);
    cleanup_free(&dir->sorted);
    cleanup_free(&dir->block);
    close_fd(&dir->fd);
    *dir = dir_adopt(-EBADF);
}

bool dir_has_entries(int at, const char *path)
{
    autodir struct dir dir = dir_open(at, path);
    return dir_next(&dir);
}
