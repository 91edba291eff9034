/* The content of open files, where the kernel does not reach it by passthrough. */
#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "fs/change.h"
#include "fs/control.h"
#include "fs/handle.h"
#include "fs/kernel.h"
#include "fs/operations.h"
#include "fs/request.h"

enum {
    SPLICE_MIN = 128 << 10,
    COPY_MAX = 64 << 20, /* in one request, so that a signal does not wait long */
};

static bool is_control(fuse_req_t req, fuse_ino_t id)
{
    return node_of(fuse_req_userdata(req), id)->is_control;
}

/* An open file needs no path, so a slow disk holds up no rename and no reload. */
static struct call begin(fuse_req_t req)
{
    struct call call = call_begin(req);
    call_end(&call);
    return call;
}

/* The kernel takes a short read for the end of the file. */
static ssize_t read_fully(int fd, char *data, size_t size, off_t offset)
{
    size_t done = 0;
    for (ssize_t got = 1; done < size && got > 0; done += (size_t)got)
        if ((got = pread(fd, data + done, size - done, offset + (off_t)done)) < 0)
            return -errno;
    return (ssize_t)done;
}

/*
 * Answers a large read with the source's own pages, which saves a copy. False if that did not work,
 * as at the end of a file; then nothing was sent.
 */
static bool splice_reply(const struct call *call, int fd, size_t size, off_t offset)
{
    int ends[2];
    if (size < SPLICE_MIN || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return false;
    autoclose int out = ends[0];
    autoclose int in = ends[1];
    struct fuse_out_header header = {sizeof header + size, 0, request_unique()};
    if (fcntl(in, F_SETPIPE_SZ, size + 8192) < 0 ||
        write(in, &header, sizeof header) != sizeof header ||
        splice(fd, &offset, in, NULL, size, SPLICE_F_NONBLOCK) != (ssize_t)size ||
        splice(out, NULL, call->connection->fd, NULL, header.len, 0) != header.len)
        return false;
    fuse_reply_none(call->req);
    return true;
}

void op_read(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset, struct fuse_file_info *info)
{
    if (is_control(req, id)) {
        control_read(req, size, offset, info);
        return;
    }
    const struct call call = begin(req);
    const struct handle *handle = handle_of(info);
    char *data = request_scratch();
    ssize_t result = handle_permit(&call, handle, NEED_READ);
    /* The kernel reads ahead so far only for a reader that goes straight through. */
    if (result == 0 && size >= SPLICE_MIN && offset < KERNEL_TRANSFER_MAX)
        posix_fadvise(handle->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    if (result == 0 && splice_reply(&call, handle->fd, size, offset))
        return;
    if (result == 0)
        result = read_fully(handle->fd, data, MIN(size, KERNEL_TRANSFER_MAX), offset);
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
    int result = handle_permit(call, handle, NEED_WRITE);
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
    const struct spot spot = handle_spot(handle);
    const struct quota_change change = {&growth->before, MAX(end - size, 0)};
    return change_check_charge(call, &spot, &growth->charge, &change, "write");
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

void op_write(fuse_req_t req, fuse_ino_t id, const char *data, size_t size, off_t offset,
              struct fuse_file_info *info)
{
    if (is_control(req, id)) {
        control_write(req, data, size, info);
        return;
    }
    const struct call call = begin(req);
    const struct handle *handle = handle_of(info);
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
    reply_written(&call, result);
}

void op_fsync(fuse_req_t req, fuse_ino_t id, int only_data, struct fuse_file_info *info)
{
    int fd = is_control(req, id) ? -1 : handle_of(info)->fd;
    int result = 0;
    if (fd >= 0 && handle_of(info)->volume->draft_dir) {
        autocall struct call call = call_begin(req);
        result = volume_sync_draft(handle_of(info)->volume);
    }
    if (result == 0 && fd >= 0 && (only_data ? fdatasync(fd) : fsync(fd)) < 0)
        result = -errno;
    call_finish(&(struct call){.req = req}, result);
}

void op_fallocate(fuse_req_t req, fuse_ino_t id, int mode, off_t offset, off_t length,
                  struct fuse_file_info *info)
{
    const struct call call = begin(req);
    if (is_control(req, id)) {
        call_finish(&call, -EOPNOTSUPP);
        return;
    }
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

void op_lseek(fuse_req_t req, fuse_ino_t id, off_t offset, int whence, struct fuse_file_info *info)
{
    const struct call call = begin(req);
    off_t result = is_control(req, id) ? -EINVAL : handle_permit(&call, handle_of(info), NEED_READ);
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
    ssize_t result = handle_permit(call, from, NEED_READ);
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

void op_copy_file_range(fuse_req_t req, fuse_ino_t from_id, off_t from_offset,
                        struct fuse_file_info *from, fuse_ino_t to_id, off_t to_offset,
                        struct fuse_file_info *to, size_t length, int flags)
{
    (void)flags;
    const struct call call = begin(req);
    /* After EXDEV the kernel copies by itself, through reads and writes that are checked. */
    bool has_control = is_control(req, from_id) || is_control(req, to_id);
    reply_written(&call, has_control ? -EXDEV
                                     : copy_range(&call, handle_of(from), from_offset,
                                                  handle_of(to), to_offset, length));
}

void op_poll(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info,
             struct fuse_pollhandle *waiter)
{
    if (is_control(req, id)) {
        control_poll(req, info, waiter);
        return;
    }
    if (waiter)
        fuse_pollhandle_destroy(waiter);
    fuse_reply_poll(req, POLLIN | POLLOUT | POLLRDNORM | POLLWRNORM);
}
