#include "daemon/gate/save.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/file_copy.h"
#include "daemon/gate/internal.h"

#define ACCESS_ACL "system.posix_acl_access"

bool save_is_file(const struct call *call, const struct judged_path *dir, const char *name)
{
    if (!dir->view_path || !volume_is_save_dir(dir->volume))
        return false;
    autojudged struct judged_path child = {0};
    return gate_child(call, dir, name, &child) == 0 && child.is_top;
}

/* File capabilities stay behind, as a write would have removed them. */
static int copy_xattrs(int old, int fd)
{
    autofree char *names = malloc(XATTR_LIST_MAX), *value = malloc(XATTR_SIZE_MAX);
    if (!names || !value)
        return -ENOMEM;
    const struct fd_path from = file_fd_path(old);
    ssize_t length = listxattr(from.text, names, XATTR_LIST_MAX);
    if (length < 0)
        return errno == EOPNOTSUPP ? 0 : -errno;
    fremovexattr(fd, ACCESS_ACL); /* inherited from the directory */
    for (const char *name = names; name < names + length; name += strlen(name) + 1) {
        if (strcmp(name, "security.capability") == 0)
            continue;
        ssize_t size = getxattr(from.text, name, value, XATTR_SIZE_MAX);
        if (size < 0 || fsetxattr(fd, name, value, (size_t)size, 0) < 0)
            return -errno;
    }
    return 0;
}

/* A program that saves for the owner alone may be storing a login. No mode is ever widened. */
static mode_t saved_mode(mode_t old, int content)
{
    struct stat st;
    bool is_private = content >= 0 && fstat(content, &st) == 0 && !(st.st_mode & ~S_IRWXU & 0777);
    return old & (is_private ? S_IRWXU : ACCESSPERMS);
}

static int copy_attributes(int old, int content, int fd)
{
    struct stat st;
    if (fstat(old, &st) < 0 || fchown(fd, st.st_uid, st.st_gid) < 0)
        return -errno;
    return copy_xattrs(old, fd) ?: fchmod(fd, saved_mode(st.st_mode, content)) < 0 ? -errno : 0;
}

/*
 * Puts a new file with the attributes of `old` and the bytes of `content` at `path`, in one step.
 * Either descriptor may be negative, for none. Where the file system allows it, the new file has no
 * name until it is complete.
 */
static int replace(struct source *source, const char *path, int old, int content)
{
    uint64_t number;
    if (getrandom(&number, sizeof number, 0) < 0)
        return -errno;
    char name[32];
    snprintf(name, sizeof name, ".sbxfs-save-%016" PRIx64, number);
    struct source_file file;
    autoclose int fd = source->ops->open(source, "", O_RDWR | O_TMPFILE, 0600, true, &file);
    bool has_name = fd == -EOPNOTSUPP;
    if (has_name)
        fd = source->ops->open(source, name, O_RDWR | O_CREAT | O_EXCL, 0600, true, &file);
    if (fd < 0)
        return fd;
    int result = old < 0 ? 0 : copy_attributes(old, content, fd);
    if (result == 0 && content >= 0 && (result = file_copy(content, fd)) == 0 && fsync(fd) < 0)
        result = -errno;
    if (result == 0 && !has_name)
        has_name = (result = source->ops->link(source, fd, name)) == 0;
    result = result ?: source->ops->rename(source, name, path, 0);
    if (result < 0 && has_name)
        source->ops->remove(source, name, false);
    return result ?: steal_fd(&fd);
}

/* The directory is not the user's to write, the file is a mount point, or its owner is another. */
static bool cannot_be_replaced(int result)
{
    return result == -EACCES || result == -EPERM || result == -EROFS || result == -EBUSY ||
           result == -EOPNOTSUPP || result == -EINVAL;
}

/* The old content goes only once there is room for the new. */
static int overwrite(const struct call *call, const struct judged_path *target, int content,
                     off_t size)
{
    struct source_file file;
    autoclose int fd = gate_open(call, target, NEED_WRITE, "write", O_RDWR | O_NONBLOCK, 0, &file);
    if (fd < 0 || !S_ISREG(file.st.st_mode))
        return fd < 0 ? fd : -EBUSY;
    int result = change_drop_privileges(call, target, fd, &file.st);
    if (result < 0)
        return result;
    if (size > 0 && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, size) < 0 && errno != EOPNOTSUPP)
        return -errno;
    /* The mode of another user's file is not the daemon's to change. */
    mode_t mode = saved_mode(file.st.st_mode, content);
    if (mode != (file.st.st_mode & ACCESSPERMS) && fchmod(fd, mode) < 0 && errno != EPERM)
        return -errno;
    if (size > 0 && lseek(content, 0, SEEK_SET) < 0)
        return -errno;
    int64_t copied = size > 0 ? file_copy_stream(content, fd, (uint64_t)size, NULL, NULL) : 0;
    if (copied < 0)
        return (int)copied;
    return ftruncate(fd, copied) < 0 || fsync(fd) < 0 ? -errno : steal_fd(&fd);
}

/* Gives the host's file the `size` bytes of `content`, or none if that is negative. */
static int store(const struct call *call, const struct judged_path *target, int content, off_t size)
{
    struct source *source = NULL;
    int result = gate_source(call, target, NEED_WRITE, "write", &source);
    if (result < 0 || !source)
        return error_value(result);
    autonames pthread_rwlock_t *names = change_lock_names(target->volume, true);
    struct stat st = {0};
    autoclose int old = source_open(source, target->path, O_PATH, &st);
    if (old < 0 && old != -ENOENT)
        return old;
    if (old >= 0 && !S_ISREG(st.st_mode))
        return gate_refuse(call, target, EBUSY, "write",
                           "not allowed: the host no longer has a regular file there");
    autocharge struct charge charge = charge_begin(target->volume);
    const struct quota_change change = {&st, size - st.st_size};
    if ((result = change_check_charge(call, target, &charge, &change, "write")) < 0)
        return result;
    int fd = replace(source, target->path, old, content);
    if (old >= 0 && cannot_be_replaced(fd))
        fd = overwrite(call, target, content, size);
    if (fd < 0)
        return fd;
    charge_apply(&charge, &change);
    target->volume->is_absent = false;
    gate_record(call, target, AUDIT_CHANGE, "write", NULL);
    return fd;
}

/* Judges a name that is about to be written, and returns whether a file is there, or an error. */
static int examine(const struct call *call, const struct judged_path *dir, const char *name,
                   const char *action, struct judged_path *judged, struct stat *st)
{
    int result = gate_child(call, dir, name, judged) ?: gate_judge(call, dir, name, false, judged);
    if (result < 0 || (result = gate_admit(call, judged, NEED_WRITE, action)) < 0)
        return result;
    result = gate_stat(call, judged, NULL, st);
    return result == -ENOENT ? 0 : result ?: 1;
}

/* The backup that a program makes by renaming the file. */
static int copy_out(const struct call *call, const struct judged_path *dir, const char *name,
                    int content, const struct stat *st, struct judged_path *made)
{
    int result = gate_remove(call, dir, name, false);
    if (result < 0 && result != -ENOENT)
        return result;
    judged_path_free(made);
    struct source_file file;
    autoclose int fd = gate_create(call, dir, name, O_RDWR, st->st_mode & ACCESSPERMS, made, &file);
    if (fd < 0)
        return fd;
    result = change_truncate(call, made, fd, st->st_size) ?: file_copy(content, fd);
    if (result == 0 && futimens(fd, (struct timespec[]){st->st_atim, st->st_mtim}) < 0)
        result = -errno;
    return result < 0 ? gate_remove(call, dir, name, false) ?: result : steal_fd(&fd);
}

int save_rename(const struct call *call, const struct judged_path *old_dir, const char *old_name,
                const struct judged_path *new_dir, const char *new_name, unsigned flags,
                struct judged_path *made)
{
    if (flags & ~RENAME_NOREPLACE)
        return -EINVAL;
    if (old_dir->volume != new_dir->volume)
        return -EXDEV;
    autojudged struct judged_path from = {0};
    struct stat st = {0}, replaced;
    int found = examine(call, old_dir, old_name, "rename", &from, &st);
    if (found <= 0)
        return found ?: -ENOENT;
    if ((found = examine(call, new_dir, new_name, "rename", made, &replaced)) < 0)
        return found;
    if (found && flags)
        return -EEXIST;
    /* Opened by O_PATH first, so that a FIFO is never opened. */
    struct source_file file;
    autoclose int path = gate_open(call, &from, NEED_WRITE, "rename", O_PATH, 0, &file);
    if (path < 0)
        return path;
    if (!S_ISREG(file.st.st_mode))
        return gate_refuse(call, made, EPERM, "rename",
                           "not allowed: only a regular file can replace a --write file");
    autoclose int content = open(file_fd_path(path).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (content < 0)
        return -errno;
    autoclose int fd = made->is_top ? store(call, made, content, file.st.st_size)
                                    : copy_out(call, new_dir, new_name, content, &file.st, made);
    if (fd < 0)
        return fd;
    if (from.is_top)
        return save_remove(call, old_dir, old_name) ?: steal_fd(&fd);
    return gate_remove(call, old_dir, old_name, false) ?: steal_fd(&fd);
}

int save_create(const struct call *call, const struct judged_path *dir, const char *name,
                struct judged_path *made, struct source_file *file)
{
    struct stat st;
    int result = examine(call, dir, name, "create", made, &st);
    if (result != 0 || (result = change_check_descriptors(call, made)) < 0)
        return result > 0 ? -EEXIST : result;
    autoclose int fd = store(call, made, -1, 0);
    file->borrowed = false;
    return fd < 0 ? fd : gate_describe(made->volume, fd, file) ?: steal_fd(&fd);
}

int save_remove(const struct call *call, const struct judged_path *dir, const char *name)
{
    autojudged struct judged_path gone = {0};
    struct stat st;
    int found = examine(call, dir, name, "remove", &gone, &st);
    if (found <= 0)
        return found ?: -ENOENT;
    gone.volume->is_absent = true;
    return 0;
}
