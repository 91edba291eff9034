#include "daemon/kernel/patch.h"

#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>

#include "daemon/kernel/protocol.h"

/*
 * Not asked for: the write-back cache, which would let the kernel overrule the source's sizes and
 * times, and READDIRPLUS_AUTO, which makes a walk look up each name by itself.
 */
#define FEATURES                                                                                   \
    (FUSE_ASYNC_READ | FUSE_POSIX_LOCKS | FUSE_FLOCK_LOCKS | FUSE_ATOMIC_O_TRUNC |                 \
     FUSE_BIG_WRITES | FUSE_AUTO_INVAL_DATA | FUSE_DO_READDIRPLUS | FUSE_PARALLEL_DIROPS |         \
     FUSE_MAX_PAGES | FUSE_CACHE_SYMLINKS | FUSE_HANDLE_KILLPRIV_V2 | KERNEL_INIT_EXT |            \
     KERNEL_DIRECT_IO_ALLOW_MMAP)

/* These need a request for each open or close. */
#define FEATURES_OF_OPENS                                                                          \
    (FUSE_POSIX_LOCKS | FUSE_FLOCK_LOCKS | FUSE_ATOMIC_O_TRUNC | KERNEL_PASSTHROUGH)

static _Thread_local struct {
    char *bytes;
    uint64_t unique;
    uint32_t opcode;
    uint64_t features;
    bool has_open;
    struct open_mode open;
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

void patch_open_reply(struct open_mode mode)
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
    if (connection->is_cached)
        current.features &= ~(uint64_t)FEATURES_OF_OPENS;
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

static ssize_t write_reply(int fd, struct iovec *parts, int count, void *connection UNUSED)
{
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

static ssize_t read_request(int fd, void *data, size_t size, void *connection UNUSED)
{
    return read(fd, data, size);
}

const struct fuse_custom_io patch_io = {.writev = write_reply, .read = read_request};

bool patch_splice_reply(fuse_req_t req, int fd, size_t size, off_t offset)
{
    const struct connection *connection = fuse_req_userdata(req);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return false;
    autoclose int out = ends[0];
    autoclose int in = ends[1];
    struct fuse_out_header header = {sizeof header + size, 0, current.unique};
    if (fcntl(in, F_SETPIPE_SZ, size + 8192) < 0 ||
        write(in, &header, sizeof header) != sizeof header ||
        splice(fd, &offset, in, NULL, size, SPLICE_F_NONBLOCK) != (ssize_t)size ||
        splice(out, NULL, connection->fd, NULL, header.len, 0) != header.len)
        return false;
    fuse_reply_none(req);
    return true;
}

void patch_begin(struct connection *connection, char *request, size_t length)
{
    struct fuse_in_header *header = (struct fuse_in_header *)request;
    /* The two have the same fields, and the kernel names a file without a name "/". */
    if (header->opcode == KERNEL_TMPFILE)
        header->opcode = FUSE_CREATE;
    current.bytes = request;
    current.unique = header->unique;
    current.opcode = header->opcode;
    current.has_open = current.is_reply_lost = false;
    current.handle = 0;
    if (header->opcode == FUSE_INIT)
        choose_features(connection, request + sizeof *header, length - sizeof *header);
}

uint64_t patch_end(void)
{
    current.unique = 0;
    return current.is_reply_lost ? current.handle : 0;
}
