#include "daemon/ops/cached.h"

#include <fcntl.h>
#include <string.h>
#include <sys/inotify.h>

#include "base/file.h"
#include "base/file_copy.h"
#include "daemon/cache/pages.h"
#include "daemon/gate/change.h"
#include "daemon/inode/kept.h"
#include "daemon/ops/operations.h"

static struct node *node_for(fuse_req_t req, fuse_ino_t id)
{
    return node_of(fuse_req_userdata(req), id);
}

/* Each process that writes gets the record that its open would have made. */
static void record_writer(fuse_req_t req, struct handle *handle)
{
    pid_t pid = fuse_req_ctx(req)->pid;
    if (!pid || atomic_exchange(&handle->opener, pid) == pid)
        return;
    autocall struct call call = call_begin(req);
    autojudged struct judged_path judged = {0};
    if (resolve_node(&call, handle->node, &judged) == 0)
        gate_record(&call, &judged, AUDIT_CHANGE, "write", NULL);
}

/*
 * Whoever creates a file may write it whatever its mode, as git does with its objects. If that
 * handle has been closed, the mode gives way for a moment. No other request can see that.
 */
static int open_for_creator(fuse_req_t req, struct node *node, struct fuse_file_info *info)
{
    autocall struct call call = call_begin_alone(req);
    autonodefile struct node_file target = NODE_FILE_INITIALIZER;
    int result = resolve_open(&call, node, NEED_WRITE, NULL, O_PATH, &target);
    mode_t mode = target.file.st.st_mode & 0777;
    if (result < 0 || target.fd < 0 || attrs_set_mode(target.fd, mode | S_IRUSR | S_IWUSR) < 0)
        return -EACCES;
    result = files_open(&call, node, info);
    int restored = attrs_set_mode(target.fd, mode);
    if (result < 0)
        return result;
    struct handle *handle = handle_of(info);
    connection_lock(call.connection);
    handle->mode = 0;
    connection_unlock(call.connection);
    if (restored < 0)
        kept_return(&handle);
    return restored;
}

static bool is_unlinked(struct connection *connection, const struct node *node)
{
    HOLD_CONNECTION(connection);
    return node->is_unlinked;
}

/* A draft copies the host's file at the first write, which may come after its removal. */
static int open_unlinked_copy(fuse_req_t req, struct node *node, struct fuse_file_info *info)
{
    autocall struct call call = call_begin_alone(req);
    int result = files_open(&call, node, info);
    if (result != -ESTALE || !is_unlinked(call.connection, node))
        return result;
    autonodefile struct node_file old = NODE_FILE_INITIALIZER, copy = NODE_FILE_INITIALIZER;
    if ((result = resolve_open(&call, node, NEED_READ, "write", O_RDONLY, &old)) < 0)
        return result;
    /* Its other names would not lead to the copy. */
    if (old.file.st.st_nlink > 1)
        return -ESTALE;
    if (faccessat(AT_FDCWD, file_fd_path(old.fd).text, W_OK, AT_EACCESS) < 0 && errno != EROFS)
        return -errno;
    struct judged_path top = old.judged;
    top.path = "";
    copy.fd = gate_create(&call, &top, NULL, O_RDWR,
                          (old.file.st.st_mode & ACCESSPERMS) | S_IRUSR | S_IWUSR, &copy.judged,
                          &copy.file);
    if (copy.fd < 0)
        return copy.fd;
    free(copy.judged.path);
    copy.judged.path = steal_pointer(&old.judged.path);
    /* The quotas count a file without a name only while it has a handle. */
    if ((result = handle_open(&call, node, &copy, false, info)) < 0)
        return result;
    struct handle *handle = handle_of(info);
    if (!(info->flags & O_TRUNC))
        result = change_truncate(&call, &copy.judged, handle->fd, old.file.st.st_size)
                     ?: file_copy(old.fd, handle->fd);
    if (result < 0)
        handle_close(handle);
    else
        handle_follow_copy(call.connection, node, handle->fd);
    return result;
}

/* After ESTALE from an open, the kernel would have looked the name up again by itself. */
static void check_name_again(struct connection *connection, const struct node *node)
{
    connection_lock(connection);
    const struct alias *alias = node->names;
    autofree char *name = alias ? strdup(alias->name) : NULL;
    const struct notice notice = {alias ? alias->dir->dev : 0, alias ? alias->dir->ino : 0,
                                  IN_MOVED_TO, name};
    connection_unlock(connection);
    if (name)
        invalidate_post(connection, &notice);
}

static int open_anew(fuse_req_t req, struct node *node, struct fuse_file_info *info)
{
    autocall struct call call = call_begin(req);
    int result = files_open(&call, node, info);
    struct stat real;
    if (result == 0 && handle_of(info)->writes && fstat(handle_of(info)->fd, &real) == 0) {
        HOLD_CONNECTION(call.connection);
        node->copy_ino = (uint32_t)real.st_ino;
    }
    return result;
}

/* Puts a handle for open(2)'s `flags` into `info`, and returns it. NULL after answering. */
static struct handle *obtain(fuse_req_t req, fuse_ino_t id, int flags, struct fuse_file_info *info)
{
    struct connection *connection = fuse_req_userdata(req);
    struct node *node = node_for(req, id);
    bool has_created = info->fh == KEPT_CREATOR, writes = flags != O_RDONLY;
    struct handle *handle =
        flags & O_TRUNC ? NULL
                        : kept_find(connection, node, writes ? NEED_WRITE : NEED_READ, has_created);
    if (handle && writes)
        record_writer(req, handle);
    struct fuse_file_info opened = {.flags = flags, .fh = (uintptr_t)handle};
    int result = handle ? 0 : open_anew(req, node, &opened);
    if (result == -EACCES && has_created && writes)
        result = open_for_creator(req, node, &opened);
    if (result == -ESTALE && writes)
        result = open_unlinked_copy(req, node, &opened);
    if (result == -ESTALE)
        check_name_again(connection, node);
    if (result < 0 && writes)
        pages_note_failed_write(connection, node);
    call_fail(&(struct call){.req = req}, result);
    info->fh = opened.fh;
    return result < 0 ? NULL : handle_of(info);
}

/* For a request that any open file can make, also one that may not be read. */
static struct handle *obtain_any(fuse_req_t req, fuse_ino_t id, bool has_created,
                                 struct fuse_file_info *info)
{
    struct handle *writer =
        kept_find(fuse_req_userdata(req), node_for(req, id), NEED_WRITE, has_created);
    if (!writer)
        return obtain(req, id, O_RDONLY, info);
    info->fh = (uintptr_t)writer;
    return writer;
}

static void cached_read(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                        struct fuse_file_info *info)
{
    pages_note_read(fuse_req_userdata(req), node_for(req, id));
    autokept struct handle *handle = obtain(req, id, O_RDONLY, info);
    if (handle)
        op_read(req, id, size, offset, info);
}

static void cached_write(fuse_req_t req, fuse_ino_t id, const char *data, size_t size, off_t offset,
                         struct fuse_file_info *info)
{
    bool is_direct = info->fh == KEPT_CREATOR && (info->flags & O_ACCMODE) == O_WRONLY;
    pages_note_change(fuse_req_userdata(req), node_for(req, id), !is_direct);
    autokept struct handle *handle = obtain(req, id, O_WRONLY, info);
    if (handle)
        op_write(req, id, data, size, offset, info);
}

static void cached_fsync(fuse_req_t req, fuse_ino_t id, int only_data, struct fuse_file_info *info)
{
    autokept struct handle *handle = obtain_any(req, id, true, info);
    if (handle)
        op_fsync(req, id, only_data, info);
}

static void cached_fallocate(fuse_req_t req, fuse_ino_t id, int mode, off_t offset, off_t length,
                             struct fuse_file_info *info)
{
    pages_note_change(fuse_req_userdata(req), node_for(req, id), false);
    autokept struct handle *handle = obtain(req, id, O_WRONLY, info);
    if (handle)
        op_fallocate(req, id, mode, offset, length, info);
}

static void cached_lseek(fuse_req_t req, fuse_ino_t id, off_t offset, int whence,
                         struct fuse_file_info *info)
{
    autokept struct handle *handle = obtain_any(req, id, info->fh == KEPT_CREATOR, info);
    if (handle)
        op_lseek(req, id, offset, whence, info);
}

void cached_copy_file_range(fuse_req_t req, fuse_ino_t from_id, off_t from_offset,
                            struct fuse_file_info *from, fuse_ino_t to_id, off_t to_offset,
                            struct fuse_file_info *to, size_t length)
{
    pages_note_change(fuse_req_userdata(req), node_for(req, to_id), false);
    autokept struct handle *reader = obtain(req, from_id, O_RDONLY, from);
    autokept struct handle *writer = reader ? obtain(req, to_id, O_WRONLY, to) : NULL;
    if (writer)
        op_copy_file_range(req, from, from_offset, to, to_offset, length);
}

static void cached_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info UNUSED)
{
    op_getattr(req, id, NULL);
}

static void cached_setattr(fuse_req_t req, fuse_ino_t id, struct stat *wanted, int which,
                           struct fuse_file_info *info)
{
    pages_note_change(fuse_req_userdata(req), node_for(req, id), false);
    /* O_TRUNC comes without a file, and cannot be told from a truncate(2) to nothing. */
    bool is_open = !info && wanted->st_size == 0 && !(which & FUSE_SET_ATTR_MODE);
    if (!(which & FUSE_SET_ATTR_SIZE) || !(info || is_open)) {
        op_setattr(req, id, wanted, which, NULL);
        return;
    }
    struct fuse_file_info file = {.fh = info ? info->fh : 0};
    autokept struct handle *handle = obtain(req, id, O_WRONLY | (is_open ? O_TRUNC : 0), &file);
    if (handle && is_open)
        attrs_reply(req, id, &file);
    else if (handle)
        op_setattr(req, id, wanted, which, &file);
}

/* After this answer, the kernel never asks again. */
static void decline(fuse_req_t req, fuse_ino_t id UNUSED, struct fuse_file_info *info UNUSED)
{
    fuse_reply_err(req, ENOSYS);
}

/* It comes only for a file that was created before the first open. */
static void cached_release(fuse_req_t req, fuse_ino_t id UNUSED, struct fuse_file_info *info UNUSED)
{
    fuse_reply_err(req, 0);
}

const struct fuse_lowlevel_ops cached_operations = {
    .getattr = cached_getattr,
    .setattr = cached_setattr,
    .opendir = decline,
    .open = decline,
    .read = cached_read,
    .write = cached_write,
    .flush = decline,
    .release = cached_release,
    .fsync = cached_fsync,
    .fallocate = cached_fallocate,
    .lseek = cached_lseek,
};
