/*
 * There are two kinds of node: files, which lie in a source, and those of the control directory,
 * which the sidecar serves. This is the only place that tells them apart. Operations that are not
 * routed always go to the handlers of files, and the gate refuses them where there is no source.
 * On a connection that `is_cached`, some pass through daemon/ops/cached.h on their way.
 */
#include "daemon/ops/dispatch.h"

#include "daemon/kernel/protocol.h"
#include "daemon/ops/cached.h"
#include "daemon/ops/control_dir.h"
#include "daemon/ops/operations.h"

static bool is_control(fuse_req_t req, fuse_ino_t id)
{
    return node_of(fuse_req_userdata(req), id)->is_control;
}

static bool is_cached(fuse_req_t req)
{
    return ((const struct connection *)fuse_req_userdata(req))->is_cached;
}

#define EXPAND(...) __VA_ARGS__
/* Defines route_NAME(), which passes its arguments on to the implementation for the node. */
#define ROUTE(name, parameters, ...)                                                               \
    static void route_##name(fuse_req_t req, fuse_ino_t id, EXPAND parameters)                     \
    {                                                                                              \
        (is_control(req, id)                        ? control_operations.name                      \
         : is_cached(req) && cached_operations.name ? cached_operations.name                       \
                                                    : op_##name)(req, id, __VA_ARGS__);            \
    }

typedef struct fuse_file_info file_info;

ROUTE(lookup, (const char *name), name)
ROUTE(getattr, (file_info * info), info)
ROUTE(setattr, (struct stat * wanted, int which, file_info *info), wanted, which, info)
ROUTE(access, (int mask), mask)
ROUTE(getxattr, (const char *name, size_t size), name, size)
ROUTE(listxattr, (size_t size), size)
ROUTE(opendir, (file_info * info), info)
ROUTE(readdirplus, (size_t size, off_t offset, file_info *info), size, offset, info)
ROUTE(open, (file_info * info), info)
ROUTE(read, (size_t size, off_t offset, file_info *info), size, offset, info)
ROUTE(write, (const char *data, size_t size, off_t offset, file_info *info), data, size, offset,
      info)
ROUTE(flush, (file_info * info), info)
ROUTE(release, (file_info * info), info)
ROUTE(poll, (file_info * info, struct fuse_pollhandle *waiter), info, waiter)
ROUTE(fsync, (int only_data, file_info *info), only_data, info)
ROUTE(fallocate, (int mode, off_t offset, off_t length, file_info *info), mode, offset, length,
      info)
ROUTE(lseek, (off_t offset, int whence, file_info *info), offset, whence, info)
ROUTE(getlk, (file_info * info, struct flock *lock), info, lock)
ROUTE(setlk, (file_info * info, struct flock *lock, int waits), info, lock, waits)
ROUTE(flock, (file_info * info, int operation), info, operation)

/* After EXDEV the kernel copies by itself, through reads and writes. */
static void route_copy_file_range(fuse_req_t req, fuse_ino_t from_id, off_t from_offset,
                                  file_info *from, fuse_ino_t to_id, off_t to_offset, file_info *to,
                                  size_t length, int flags UNUSED)
{
    if (is_control(req, from_id) || is_control(req, to_id))
        fuse_reply_err(req, EXDEV);
    else if (is_cached(req))
        cached_copy_file_range(req, from_id, from_offset, from, to_id, to_offset, to, length);
    else
        op_copy_file_range(req, from, from_offset, to, to_offset, length);
}

static void op_init(void *connection UNUSED, struct fuse_conn_info *settings)
{
    settings->max_write = KERNEL_TRANSFER_MAX;
    settings->max_background = 64;
}

const struct fuse_lowlevel_ops dispatch_operations = {
    .lookup = route_lookup,
    .getattr = route_getattr,
    .setattr = route_setattr,
    .access = route_access,
    .getxattr = route_getxattr,
    .listxattr = route_listxattr,
    .opendir = route_opendir,
    .readdirplus = route_readdirplus,
    .open = route_open,
    .read = route_read,
    .write = route_write,
    .flush = route_flush,
    .release = route_release,
    .poll = route_poll,
    .fsync = route_fsync,
    .fallocate = route_fallocate,
    .lseek = route_lseek,
    .getlk = route_getlk,
    .setlk = route_setlk,
    .flock = route_flock,
    .copy_file_range = route_copy_file_range,

    .init = op_init,
    .forget = op_forget,
    .forget_multi = op_forget_multi,
    .create = op_create,
    .mknod = op_mknod,
    .mkdir = op_mkdir,
    .symlink = op_symlink,
    .link = op_link,
    .unlink = op_unlink,
    .rmdir = op_rmdir,
    .rename = op_rename,
    .readlink = op_readlink,
    .statfs = op_statfs,
    .setxattr = op_setxattr,
    .removexattr = op_removexattr,
    .releasedir = op_releasedir,
    .fsyncdir = op_fsyncdir,
};
