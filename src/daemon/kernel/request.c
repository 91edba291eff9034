#include "daemon/kernel/request.h"

#include <string.h>
#include <sys/uio.h>

#include "daemon/admin/relay.h"
#include "daemon/admin/stalled.h"
#include "daemon/cache/notify.h"
#include "daemon/inode/handle.h"
#include "daemon/kernel/protocol.h"
#include "daemon/ops/locks.h"
#include "daemon/ops/operations.h"

/*
 * Not asked for: the write-back cache, which would let the kernel overrule the source's sizes and
 * times, and READDIRPLUS_AUTO, which makes a walk look up each name by itself.
 */
#define FEATURES                                                                                   \
    (FUSE_ASYNC_READ | FUSE_POSIX_LOCKS | FUSE_FLOCK_LOCKS | FUSE_ATOMIC_O_TRUNC |                 \
     FUSE_BIG_WRITES | FUSE_AUTO_INVAL_DATA | FUSE_DO_READDIRPLUS | FUSE_PARALLEL_DIROPS |         \
     FUSE_MAX_PAGES | FUSE_CACHE_SYMLINKS | FUSE_HANDLE_KILLPRIV_V2 | KERNEL_INIT_EXT |            \
     KERNEL_DIRECT_IO_ALLOW_MMAP)

static _Thread_local struct {
    char *bytes;
    uint64_t unique;
    uint32_t opcode;
    uint64_t features;
    bool has_open;
    struct request_open open;
    uint64_t handle; /* of the open file in the reply */
    bool is_reply_lost;
} current;

uint64_t request_unique(void)
{
    return current.unique;
}

char *request_scratch(void)
{
    return current.bytes;
}

void request_set_open(struct request_open mode)
{
    current.has_open = true;
    current.open = mode;
}

static bool is_switched_on(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value && strcmp(value, "0") != 0;
}

static void choose_features(struct connection *connection, const char *body, size_t length)
{
    struct kernel_init_in in = {0};
    memcpy(&in, body, length < sizeof in ? length : sizeof in);
    uint64_t offered = in.flags | (in.flags & KERNEL_INIT_EXT ? (uint64_t)in.flags2 << 32 : 0);
    bool may_pass = identity_is_admin() && !is_switched_on("SBXFS_NO_PASSTHROUGH");
    current.features = offered & (FEATURES | (may_pass ? KERNEL_PASSTHROUGH : 0));
    connection->passthrough = current.features & KERNEL_PASSTHROUGH;
    connection->maps_direct_files = current.features & KERNEL_DIRECT_IO_ALLOW_MMAP;
    /* The first kernels that could do this did not offer the flag, which came later. */
    connection->expires_entries =
        (in.minor >= KERNEL_EXPIRE_ONLY_MINOR || (offered & KERNEL_HAS_EXPIRE_ONLY)) &&
        !is_switched_on("SBXFS_NO_EXPIRE_ONLY");
}

static void complete_reply(struct iovec *body)
{
    if (current.opcode == FUSE_INIT && body->iov_len >= sizeof(struct kernel_init_out)) {
        struct kernel_init_out *out = body->iov_base;
        out->flags = (uint32_t)current.features;
        out->flags2 = (uint32_t)(current.features >> 32);
        out->max_stack_depth = current.features & KERNEL_PASSTHROUGH ? 1 : 0;
    } else if (current.has_open && body->iov_len >= sizeof(struct kernel_open_out)) {
        struct kernel_open_out *out =
            (struct kernel_open_out *)((char *)body->iov_base + body->iov_len) - 1;
        current.handle = out->fh;
        out->open_flags = current.open.flags;
        out->backing_id = current.open.backing_id;
    }
}

static ssize_t write_reply(int fd, struct iovec *parts, int count, void *connection)
{
    (void)connection;
    const struct fuse_out_header *header = parts[0].iov_base;
    if (count == 2 && header->unique == current.unique && current.unique && header->error == 0)
        complete_reply(&parts[1]);
    ssize_t written = writev(fd, parts, count);
    if (written < 0 && errno == ENOENT && header->unique == current.unique)
        current.is_reply_lost = true;
    /* libfuse would log each reply to a connection that has ended. */
    if (written < 0 && errno == ENODEV)
        errno = ENOENT;
    return written;
}

static ssize_t read_request(int fd, void *data, size_t size, void *connection)
{
    (void)connection;
    return read(fd, data, size);
}

static void op_init(void *connection, struct fuse_conn_info *settings)
{
    (void)connection;
    settings->max_write = KERNEL_TRANSFER_MAX;
    settings->max_background = 64;
}

static const struct fuse_lowlevel_ops operations = {
    .init = op_init,
    .lookup = op_lookup,
    .forget = op_forget,
    .forget_multi = op_forget_multi,
    .mknod = op_mknod,
    .mkdir = op_mkdir,
    .symlink = op_symlink,
    .link = op_link,
    .unlink = op_unlink,
    .rmdir = op_rmdir,
    .rename = op_rename,
    .getattr = op_getattr,
    .setattr = op_setattr,
    .access = op_access,
    .readlink = op_readlink,
    .statfs = op_statfs,
    .getxattr = op_getxattr,
    .listxattr = op_listxattr,
    .setxattr = op_setxattr,
    .removexattr = op_removexattr,
    .opendir = op_opendir,
    .readdirplus = op_readdirplus,
    .releasedir = op_releasedir,
    .fsyncdir = op_fsyncdir,
    .open = op_open,
    .create = op_create,
    .flush = op_flush,
    .release = op_release,
    .read = op_read,
    .write = op_write,
    .fsync = op_fsync,
    .fallocate = op_fallocate,
    .lseek = op_lseek,
    .copy_file_range = op_copy_file_range,
    .poll = op_poll,
    .getlk = op_getlk,
    .setlk = op_setlk,
    .flock = op_flock,
};

int request_start_session(struct connection *connection)
{
    static const struct fuse_custom_io io = {.writev = write_reply, .read = read_request};
    struct fuse_args arguments = FUSE_ARGS_INIT(1, (char *[]){"sbxfs"});
    struct fuse_session *fuse =
        fuse_session_new(&arguments, &operations, sizeof operations, connection);
    fuse_opt_free_args(&arguments);
    if (!fuse)
        return -ENOMEM;
    int result = fuse_session_custom_io(fuse, &io, connection->fd);
    if (result < 0)
        fuse_session_destroy(fuse);
    else
        connection->fuse = fuse;
    return result;
}

void request_end_session(struct connection *connection)
{
    if (connection->fuse)
        fuse_session_destroy(connection->fuse);
    else
        close(connection->fd);
}

static void interrupt(struct connection *connection, const char *body)
{
    const struct fuse_interrupt_in *in = (const struct fuse_interrupt_in *)body;
    connection_note_interrupt(connection, in->unique);
    locks_interrupt(connection, in->unique);
    relay_interrupt(connection, in->unique);
}

void request_serve(struct connection *connection, char *request, size_t length)
{
    struct fuse_in_header *header = (struct fuse_in_header *)request;
    const char *body = request + sizeof *header;
    connection->requests++;
    if (connection->ending || header->opcode == FUSE_IOCTL) {
        notify_refuse(connection->fd, request, connection->ending ? ENOTCONN : ENOTTY);
        return;
    }
    /* A libfuse 3.18 that was built without statx(2) would never answer. */
    if (header->opcode == KERNEL_STATX) {
        notify_refuse(connection->fd, request, ENOSYS);
        return;
    }
    if (header->opcode == FUSE_INTERRUPT) {
        interrupt(connection, body);
        return;
    }
    /* The two have the same fields, and the kernel names a file without a name "/". */
    if (header->opcode == KERNEL_TMPFILE)
        header->opcode = FUSE_CREATE;
    current.bytes = request;
    current.unique = header->unique;
    current.opcode = header->opcode;
    current.has_open = current.is_reply_lost = false;
    current.handle = 0;
    if (header->opcode == FUSE_INIT)
        choose_features(connection, body, length - sizeof *header);
    struct pending_request pending = {.unique = header->unique, .pid = (pid_t)header->pid};
    stalled_begin_request(connection, &pending);
    fuse_session_process_buf(connection->fuse, &(struct fuse_buf){.size = length, .mem = request});
    /* The kernel will not release a file that it never heard of. */
    if (current.is_reply_lost && current.handle)
        handle_close(handle_of(&(struct fuse_file_info){.fh = current.handle}));
    stalled_end_request(connection, &pending);
    current.unique = 0;
    audit_keep_pace(&connection->session->audit);
}
