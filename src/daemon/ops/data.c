/* The content of open files, where the kernel does not reach it by passthrough. */
#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "daemon/cache/pages.h"
#include "daemon/cache/read_ahead.h"
#include "daemon/gate/change.h"
#include "daemon/gate/guard.h"
#include "daemon/inode/handle.h"
#include "daemon/kernel/patch.h"
#include "daemon/kernel/protocol.h"
#include "daemon/ops/operations.h"

enum {
    SPLICE_MIN = 128 << 10,
    COPY_MAX = 64 << 20, /* in one request, so that a signal does not wait long */
};

/* An open file needs no path, so a slow disk holds up no rename and no reload. */
static struct call begin(fuse_req_t req)
{
    struct call call = call_begin(req);
    call_end(&call);
    return call;
}

/* The kernel takes a short read for the end of the file. */
static ssize_t read_fully(const struct handle *handle, char *data, size_t size, off_t offset)
{
    size_t done = 0;
    for (ssize_t got = 1; done < size && got > 0;) {
        if ((got = pread(handle->fd, data + done, size - done, offset + (off_t)done)) < 0)
            return -errno;
        done += (size_t)got;
        if (offset + (off_t)done == handle->size && !handle->volume->traits.remote)
            break;
    }
    return (ssize_t)done;
}

void op_read(fuse_req_t req, fuse_ino_t id UNUSED, size_t size, off_t offset,
             struct fuse_file_info *info)
{
    const struct call call = begin(req);
    const struct handle *handle = handle_of(info);
    char *data = request_scratch();
    ssize_t result = handle_check(&call, handle, call.need);
    /* The kernel reads ahead so far only for a reader that goes straight through. */
    if (result == 0 && size >= SPLICE_MIN && offset < KERNEL_TRANSFER_MAX)
        posix_fadvise(handle->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    if (result == 0 && size >= SPLICE_MIN && patch_splice_reply(req, handle->fd, size, offset))
        return;
    int64_t began = clock_read_ns(CLOCK_MONOTONIC);
    result = result ?: read_fully(handle, data, MIN(size, KERNEL_TRANSFER_MAX), offset);
    if (result > 0 && offset == 0 && read_ahead_has_waited(began, (size_t)result)) {
        autocall struct call locked = call_begin(req);
        read_ahead_beside(&locked, handle->node);
    }
    if (result >= 0)
        fuse_reply_buf(req, data, (size_t)result);
    call_fail(&call, (int)result);
}

/* A write under a file's quotas. */
struct growth {
    struct charge charge;
    struct stat before;
};

/* `offset` is -1 for the end of the file. */
static int begin_growth(const struct call *call, const struct handle *handle, off_t offset,
                        size_t length, struct growth *growth)
{
    growth->charge.count = 0;
    int result = handle_check(call, handle, call->need);
    if (result < 0)
        return result;
    growth->charge = charge_begin(handle->volume);
    if (growth->charge.count == 0)
        return 0;
    if (fstat(handle->fd, &growth->before) < 0)
        return -errno;
    off_t size = growth->before.st_size, end;
    if (__builtin_add_overflow(offset < 0 ? size : offset, length, &end))
        return -EFBIG;
    const struct judged_path judged = handle_path(handle);
    const struct quota_change change = {&growth->before, MAX(end - size, 0)};
    return change_check_charge(call, &judged, &growth->charge, &change, "write");
}

static void end_growth(const struct handle *handle, struct growth *growth, bool has_written)
{
    struct stat after;
    if (has_written && growth->charge.count && fstat(handle->fd, &after) == 0)
        charge_apply(&growth->charge, &(struct quota_change){
                                          &growth->before, after.st_size - growth->before.st_size});
    charge_end(&growth->charge);
}

static void reply_written(const struct call *call, ssize_t result)
{
    if (result >= 0)
        fuse_reply_write(call->req, (size_t)result);
    else
        call_fail(call, (int)result);
}

static void write_pointer(fuse_req_t req, const struct handle *handle, const char *data,
                          size_t size)
{
    autocall struct call call = call_begin(req);
    const struct judged_path judged = handle_path(handle);
    int result = handle->guard ? guard_write_pointer(&call, &judged, handle->fd, data, size)
                               : error_value(handle_check(&call, handle, call.need));
    if (result < 0)
        pages_note_failed_write(call.connection, handle->node);
    reply_written(&call, result ?: (ssize_t)size);
}

void op_write(fuse_req_t req, fuse_ino_t id UNUSED, const char *data, size_t size, off_t offset,
              struct fuse_file_info *info)
{
    const struct handle *handle = handle_of(info);
    if (handle->guard == GUARD_POINTER) {
        write_pointer(req, handle, data, size);
        return;
    }
    const struct call call = begin(req);
    /* Only the source knows where the file ends while others append too. */
    bool appends = (info->flags & O_APPEND) && !info->writepage;
    struct growth growth;
    ssize_t result = begin_growth(&call, handle, appends ? -1 : offset, size, &growth);
    bool is_allowed = result == 0;
    const struct iovec part = {(void *)data, size};
    if (is_allowed &&
        (result = pwritev2(handle->fd, &part, 1, offset, appends ? RWF_APPEND : 0)) < 0)
        result = -errno;
    end_growth(handle, &growth, is_allowed);
    if (result < (ssize_t)size)
        pages_note_failed_write(call.connection, handle->node);
    reply_written(&call, result);
}

void op_fsync(fuse_req_t req, fuse_ino_t id UNUSED, int only_data, struct fuse_file_info *info)
{
    const struct handle *handle = handle_of(info);
    struct call call = call_begin(req);
    int result = gate_sync(handle->volume);
    call_end(&call);
    if (result == 0 && (only_data ? fdatasync(handle->fd) : fsync(handle->fd)) < 0)
        result = -errno;
    call_finish(&call, result);
}

void op_fallocate(fuse_req_t req, fuse_ino_t id UNUSED, int mode, off_t offset, off_t length,
                  struct fuse_file_info *info)
{
    const struct call call = begin(req);
    const struct handle *handle = handle_of(info);
    bool takes_space = !(mode & FALLOC_FL_PUNCH_HOLE);
    struct growth growth;
    int result = begin_growth(&call, handle, takes_space ? offset : 0,
                              takes_space ? (size_t)length : 0, &growth);
    /* Quotas count sizes, so space past the end is checked against them but not set aside. */
    if (result == 0 && growth.charge.count && (mode & FALLOC_FL_KEEP_SIZE) && takes_space)
        length = MIN(length, MAX(growth.before.st_size - offset, 0));
    bool is_allowed = result == 0;
    if (is_allowed && length > 0 && fallocate(handle->fd, mode, offset, length) < 0)
        result = -errno;
    end_growth(handle, &growth, is_allowed);
    call_finish(&call, result);
}

void op_lseek(fuse_req_t req, fuse_ino_t id UNUSED, off_t offset, int whence,
              struct fuse_file_info *info)
{
    const struct call call = begin(req);
    off_t result = handle_check(&call, handle_of(info), call.need);
    if (result == 0 && (result = lseek(handle_of(info)->fd, offset, whence)) < 0)
        result = -errno;
    if (result >= 0)
        fuse_reply_lseek(req, result);
    else
        call_fail(&call, (int)result);
}

static ssize_t copy_range(const struct call *call, const struct handle *from, off_t from_offset,
                          const struct handle *to, off_t to_offset, size_t length)
{
    struct stat st;
    ssize_t result = handle_check(call, from, NEED_READ);
    if (result < 0 || fstat(from->fd, &st) < 0)
        return result < 0 ? result : -errno;
    length = MIN(MIN(length, COPY_MAX), (size_t)MAX(st.st_size - from_offset, 0));
    if (length == 0)
        return 0;
    struct growth growth;
    result = begin_growth(call, to, to_offset, length, &growth);
    bool is_allowed = result == 0;
    if (is_allowed &&
        (result = copy_file_range(from->fd, &from_offset, to->fd, &to_offset, length, 0)) < 0)
        result = -errno;
    end_growth(to, &growth, is_allowed);
    return result;
}

void op_copy_file_range(fuse_req_t req, struct fuse_file_info *from, off_t from_offset,
                        struct fuse_file_info *to, off_t to_offset, size_t length)
{
    const struct call call = begin(req);
    reply_written(
        &call, copy_range(&call, handle_of(from), from_offset, handle_of(to), to_offset, length));
}

void op_poll(fuse_req_t req, fuse_ino_t id UNUSED, struct fuse_file_info *info UNUSED,
             struct fuse_pollhandle *waiter)
{
    if (waiter)
        fuse_pollhandle_destroy(waiter);
    fuse_reply_poll(req, POLLIN | POLLOUT | POLLRDNORM | POLLWRNORM);
}
