#include "draft/content.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/text.h"
#include "base/tree.h"
#include "draft/format.h"

int content_copy_xattrs(int from, int to, bool acls)
{
    struct fd_path source = file_fd_path(from);
    if (listxattr(source.text, NULL, 0) <= 0)
        return 0;
    autofree char *names = malloc(XATTR_LIST_MAX);
    autofree char *value = malloc(XATTR_SIZE_MAX);
    ssize_t length = names && value ? listxattr(source.text, names, XATTR_LIST_MAX) : -1;
    int result = length < 0 ? -errno : 0;
    /* An access list sets the mode, which may then forbid the others: it comes last. */
    const char *prefixes[] = {"user.", "system.posix_acl_"};
    for (size_t i = 0; i < (acls ? 2 : 1); i++) {
        for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1) {
            const char *name = names + at;
            if (!text_starts_with(name, prefixes[i]) || text_starts_with(name, FORMAT_XATTR_PREFIX))
                continue;
            ssize_t size = getxattr(source.text, name, value, XATTR_SIZE_MAX);
            if ((size < 0 || setxattr(file_fd_path(to).text, name, value, (size_t)size, 0) < 0) &&
                i > 0)
                result = -errno;
        }
    }
    return result;
}

int content_set_owner(int fd, uid_t uid, gid_t gid)
{
    if (fchownat(fd, "", geteuid() == 0 ? uid : (uid_t)-1, gid, AT_EMPTY_PATH) == 0)
        return 0;
    return errno == EPERM || errno == EINVAL || errno == EOPNOTSUPP ? 0 : -errno;
}

mode_t content_mode_of_copy(int fd, const struct stat *st)
{
    mode_t mode = st->st_mode & (S_ISDIR(st->st_mode) ? 07777 : 01777);
    uid_t self = geteuid();
    if (self == 0 || st->st_uid == self)
        return mode;
    mode &= ~S_IRWXU;
    for (int right = X_OK; right <= R_OK; right <<= 1) {
        if (faccessat(AT_FDCWD, file_fd_path(fd).text, right, AT_EACCESS) == 0)
            mode |= (mode_t)right << 6;
    }
    return mode;
}

int content_read_link(int fd, struct buffer *out)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(fd, "", target, sizeof target);
    if (length < 0)
        return -errno;
    buffer_append(out, target, (size_t)length);
    return out->failed ? -ENOMEM : 0;
}

struct dir content_open_dir(int dir, const char *path)
{
    if (dir < 0)
        return dir_adopt(dir);
    return *path ? dir_adopt(file_open_beneath(dir, path, O_RDONLY | O_DIRECTORY, 0, 0))
                 : dir_open(dir, "");
}

bool content_is_empty(int dir)
{
    autodir struct dir list = dir_open(dir, "");
    return !dir_next(&list) && !list.error;
}

int content_make_dir(int dir, const char *name)
{
    return mkdirat(dir, name, 0700) < 0 ? -errno
                                        : file_open_beneath(dir, name, O_PATH | O_DIRECTORY, 0, 0);
}

int content_write_out(int fd)
{
    unsigned flags =
        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    return sync_file_range(fd, 0, 0, flags) < 0 ? -errno : 0;
}

int content_clear(int dir)
{
    autodir struct dir list = dir_open(dir, "");
    EACH_DIR_ENTRY (entry, &list) {
        int result = tree_remove(dir, entry->d_name);
        if (result < 0)
            return result;
    }
    return list.error;
}

int content_open_parent(int root, const char *path)
{
    autofree char *parent = content_parent(path);
    return parent ? file_open_beneath(root, parent, O_PATH | O_DIRECTORY, 0, 0) : -ENOMEM;
}

char *content_join(const char *dir, const char *name)
{
    size_t length = strlen(dir);
    char *path = malloc(length + strlen(name) + 2);
    if (path)
        stpcpy(stpcpy(stpcpy(path, dir), *dir && *name ? "/" : ""), name);
    return path;
}

char *content_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return strndup(path, slash ? (size_t)(slash - path) : 0);
}
