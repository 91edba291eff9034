#include "base/file.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/path.h"
#include "base/text.h"

int file_write_all(int fd, const void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, length - done));
        if (written < 0)
            return -errno;
        done += (size_t)written;
    }
    return 0;
}

int file_read_all(int fd, size_t limit, struct buffer *out)
{
    enum {
        CHUNK = 65536
    };
    for (size_t total = 0; total <= limit;) {
        /* Finding the end of a short file must not make the buffer grow, which copies all of it. */
        size_t room = total > 0 && total < CHUNK ? CHUNK - total : CHUNK;
        char *end = buffer_reserve(out, room);
        if (!end)
            return -ENOMEM;
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, end, room));
        if (got <= 0)
            return got < 0 ? -errno : 0;
        end[got] = '\0';
        out->length += (size_t)got;
        total += (size_t)got;
    }
    return -EFBIG;
}

int file_read_from_start(int fd, size_t limit, struct buffer *out)
{
    return lseek(fd, 0, SEEK_SET) < 0 ? -errno : file_read_all(fd, limit, out);
}

int file_read(int dir, const char *path, size_t limit, struct buffer *out)
{
    autoclose int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -errno : file_read_all(fd, limit, out);
}

static int sync_parent(const char *path)
{
    autofree char *parent = path_parent(path);
    if (!parent)
        return -ENOMEM;
    autoclose int dir = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return dir < 0 || fsync(dir) < 0 ? -errno : 0;
}

int file_in_memory(const struct buffer *content)
{
    autoclose int fd = memfd_create("sbxfs", MFD_CLOEXEC);
    if (fd < 0 || content->failed)
        return fd < 0 ? -errno : -ENOMEM;
    return file_write_all(fd, content->data, content->length)
               ?: lseek(fd, 0, SEEK_SET) < 0 ? -errno
                                             : steal_fd(&fd);
}

int file_replace(const char *path, const void *data, size_t length, mode_t mode, bool durable)
{
    autofree char *temporary = text_format("%s.XXXXXX", path);
    if (!temporary)
        return -ENOMEM;
    autoclose int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int result = file_write_all(fd, data, length);
    if (result == 0 &&
        (fchmod(fd, mode) < 0 || (durable && fsync(fd) < 0) || rename(temporary, path) < 0))
        result = -errno;
    if (result < 0) {
        unlink(temporary);
        return result;
    }
    return durable ? sync_parent(path) : 0;
}

int file_rename_new(int from_dir, const char *from, int to_dir, const char *to,
                    enum rename_fallback fallback)
{
    if (renameat2(from_dir, from, to_dir, to, RENAME_NOREPLACE) == 0)
        return 0;
    if (errno != EINVAL)
        return -errno;
    if (fallback == RENAME_BY_LINK && linkat(from_dir, from, to_dir, to, 0) == 0) {
        int result = unlinkat(from_dir, from, 0) < 0 && errno != ENOENT ? -errno : 0;
        if (result < 0)
            unlinkat(to_dir, to, 0);
        return result;
    }
    struct stat st;
    if (errno == EEXIST || fstatat(to_dir, to, &st, AT_SYMLINK_NOFOLLOW) == 0)
        return -EEXIST;
    return errno != ENOENT || renameat(from_dir, from, to_dir, to) < 0 ? -errno : 0;
}

size_t file_project_length(const char *real)
{
    autofree char *home = realpath(getenv("HOME") ?: "/", NULL);
    autofree char *at = strdup(real);
    while (at && *at && !path_below(home ?: "/", at)) {
        autofree char *git = path_join(at, ".git");
        if (!git || lstat(git, &(struct stat){0}) == 0)
            return strlen(at);
        *strrchr(at, '/') = '\0';
    }
    return at ? 0 : strlen(real);
}

void file_raise_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

int file_make_dirs(const char *path, mode_t mode)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    if (errno != ENOENT || !strchr(path, '/'))
        return -errno;
    autofree char *parent = path_parent(path);
    int result = parent ? file_make_dirs(parent, mode) : -ENOMEM;
    if (result < 0)
        return result;
    return mkdir(path, mode) == 0 || errno == EEXIST ? 0 : -errno;
}

static int open_short(int dir, const char *path, int flags, mode_t mode, unsigned resolve)
{
    bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    struct open_how how = {
        .flags = (unsigned)(flags | O_CLOEXEC | O_NOFOLLOW | (flags & O_PATH ? 0 : O_NOCTTY)),
        .mode = creates ? mode & 07777 : 0,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | resolve,
    };
    long fd = TEMP_FAILURE_RETRY(syscall(SYS_openat2, dir, *path ? path : ".", &how, sizeof how));
    return fd < 0 ? -errno : (int)fd;
}

int file_open_beneath(int dir, const char *path, int flags, mode_t mode, unsigned resolve)
{
    autoclose int reached = -1;
    while (strnlen(path, PATH_MAX) == PATH_MAX) {
        const char *slash = memrchr(path, '/', PATH_MAX - 1);
        if (!slash)
            return -ENAMETOOLONG;
        autofree char *part = strndup(path, (size_t)(slash - path));
        int next = part ? open_short(dir, part, O_PATH | O_DIRECTORY, 0, resolve) : -ENOMEM;
        if (next < 0)
            return next;
        close_fd(&reached);
        dir = reached = next;
        path = slash + 1;
    }
    return open_short(dir, path, flags, mode, resolve);
}

struct fd_path file_fd_path(int fd)
{
    struct fd_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}
