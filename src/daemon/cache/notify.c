#include "daemon/cache/notify.h"

#include <string.h>
#include <sys/uio.h>

#include "daemon/kernel/protocol.h"

struct about_inode {
    struct fuse_out_header header;
    struct fuse_notify_inval_inode_out body;
};

/* The name follows, with its NUL. */
struct about_entry {
    struct fuse_out_header header;
    struct kernel_inval_entry body;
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

int notify_listing(int device, uint64_t dir)
{
    const struct about_inode message = about_inode(dir, 0);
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

void notify_put_entry(struct buffer *out, uint64_t dir, const char *name, bool expire_only)
{
    uint32_t length = (uint32_t)strlen(name);
    const struct about_entry message = {{sizeof message + length + 1, FUSE_NOTIFY_INVAL_ENTRY, 0},
                                        {dir, length, expire_only ? KERNEL_EXPIRE_ONLY : 0}};
    buffer_append(out, &message, sizeof message);
    buffer_append(out, name, length + 1);
}

/* Whether a whole message starts at `at`. The last may be cut short for want of memory. */
static bool read_header(const struct buffer *messages, size_t at, struct fuse_out_header *header)
{
    if (messages->length - at < sizeof *header)
        return false;
    memcpy(header, messages->data + at, sizeof *header);
    return header->len <= messages->length - at;
}

void notify_filter(struct buffer *out, const struct buffer *messages,
                   bool (*is_exempt)(void *context, uint64_t dir, const char *name), void *context)
{
    struct fuse_out_header header;
    for (size_t at = 0; read_header(messages, at, &header); at += header.len) {
        const char *message = messages->data + at;
        if (header.error == FUSE_NOTIFY_INVAL_ENTRY) {
            struct about_entry entry;
            memcpy(&entry, message, sizeof entry);
            if (is_exempt(context, entry.body.parent, message + sizeof entry))
                continue;
        }
        buffer_append(out, message, header.len);
    }
}

void notify_deliver(int device, const struct buffer *messages)
{
    struct fuse_out_header header;
    for (size_t at = 0; read_header(messages, at, &header); at += header.len) {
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
