#include "fs/notify.h"

#include <string.h>
#include <sys/uio.h>

#include "fs/kernel.h"

struct about_inode {
    struct fuse_out_header header;
    struct fuse_notify_inval_inode_out body;
};

/* A negative offset leaves the content alone. */
static struct about_inode about_inode(uint64_t node, int64_t offset)
{
    return (struct about_inode){{sizeof(struct about_inode), FUSE_NOTIFY_INVAL_INODE, 0},
                                {node, offset, 0}};
}

int notify_attributes(int device, uint64_t node)
{
    const struct about_inode message = about_inode(node, -1);
    return write(device, &message, sizeof message) < 0 ? -errno : 0;
}

int notify_store(int device, uint64_t node, const void *data, size_t length)
{
    struct {
        struct fuse_out_header header;
        struct fuse_notify_store_out body;
    } message = {{(uint32_t)(sizeof message + length), FUSE_NOTIFY_STORE, 0},
                 {node, 0, (uint32_t)length, 0}};
    const struct iovec parts[] = {{&message, sizeof message}, {(void *)data, length}};
    return writev(device, parts, ARRAY_SIZE(parts)) < 0 ? -errno : 0;
}

void notify_put_attributes(struct buffer *out, uint64_t node)
{
    const struct about_inode message = about_inode(node, -1);
    buffer_append(out, &message, sizeof message);
}

void notify_put_content(struct buffer *out, uint64_t node)
{
    const struct about_inode message = about_inode(node, 0);
    buffer_append(out, &message, sizeof message);
}

void notify_put_entry(struct buffer *out, uint64_t dir, const char *name)
{
    uint32_t length = (uint32_t)strlen(name);
    struct {
        struct fuse_out_header header;
        struct kernel_inval_entry body;
    } message = {{sizeof message + length + 1, FUSE_NOTIFY_INVAL_ENTRY, 0},
                 {dir, length, KERNEL_EXPIRE_ONLY}};
    buffer_append(out, &message, sizeof message);
    buffer_append(out, name, length + 1);
}

void notify_deliver(int device, const struct buffer *messages)
{
    struct fuse_out_header header;
    for (size_t at = 0; messages->length - at >= sizeof header; at += header.len) {
        memcpy(&header, messages->data + at, sizeof header);
        if (header.len > messages->length - at)
            return;
        /* Any other failure means that the kernel had nothing cached. */
        if (write(device, messages->data + at, header.len) < 0 && errno == ENODEV)
            return;
    }
}

void notify_refuse(int device, const void *request, int number)
{
    const struct fuse_in_header *in = request;
    const struct fuse_out_header out = {sizeof out, -number, in->unique};
    bool takes_answer = in->opcode != FUSE_FORGET && in->opcode != FUSE_BATCH_FORGET &&
                        in->opcode != FUSE_INTERRUPT;
    if (takes_answer && write(device, &out, sizeof out) < 0)
        return; /* the connection is gone, and the request with it */
}
