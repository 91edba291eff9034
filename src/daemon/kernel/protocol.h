/* The kernel's FUSE protocol, with the parts that older headers lack under names of our own. */
#pragma once

#include <linux/fuse.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/ioctl.h>

#define KERNEL_INIT_EXT (1ULL << 30)
#define KERNEL_HAS_EXPIRE_ONLY (1ULL << 35)
#define KERNEL_DIRECT_IO_ALLOW_MMAP (1ULL << 36)
#define KERNEL_PASSTHROUGH (1ULL << 37)

enum {
    KERNEL_TMPFILE = 51,
    KERNEL_OPEN_NOFLUSH = 1 << 5,
    KERNEL_OPEN_PASSTHROUGH = 1 << 7,
    KERNEL_EXPIRE_ONLY = 1 << 0,
    KERNEL_EXPIRE_ONLY_MINOR = 38, /* the protocol version that brought it, in Linux 6.2 */
    KERNEL_TRANSFER_MAX = 1 << 20,
    KERNEL_REQUEST_MAX = KERNEL_TRANSFER_MAX + 4096,
};

struct kernel_init_in {
    uint32_t major, minor, max_readahead, flags, flags2;
};

struct kernel_init_out {
    uint32_t major, minor, max_readahead, flags;
    uint16_t max_background, congestion_threshold;
    uint32_t max_write, time_gran;
    uint16_t max_pages, map_alignment;
    uint32_t flags2, max_stack_depth;
};

struct kernel_open_out {
    uint64_t fh;
    uint32_t open_flags;
    int32_t backing_id;
};

struct kernel_inval_entry {
    uint64_t parent;
    uint32_t name_length, flags;
};

struct kernel_backing_map {
    int32_t fd;
    uint32_t flags;
    uint64_t padding;
};

/* Each is laid over the kernel's struct, whose newer fields these headers may call padding. */
#define SAME_FIELD(ours, theirs, field)                                                            \
    _Static_assert(offsetof(struct ours, field) == offsetof(struct theirs, field), #field)
SAME_FIELD(kernel_init_in, fuse_init_in, flags);
SAME_FIELD(kernel_init_out, fuse_init_out, flags);
SAME_FIELD(kernel_init_out, fuse_init_out, map_alignment);
SAME_FIELD(kernel_open_out, fuse_open_out, open_flags);
SAME_FIELD(kernel_inval_entry, fuse_notify_inval_entry_out, parent);
_Static_assert(offsetof(struct kernel_init_in, flags2) == 16, "fuse_init_in.flags2");
_Static_assert(offsetof(struct kernel_init_out, flags2) == 32 &&
                   offsetof(struct kernel_init_out, max_stack_depth) == 36 &&
                   sizeof(struct kernel_init_out) <= sizeof(struct fuse_init_out),
               "fuse_init_out");
_Static_assert(sizeof(struct kernel_open_out) == sizeof(struct fuse_open_out), "fuse_open_out");
_Static_assert(sizeof(struct kernel_inval_entry) == sizeof(struct fuse_notify_inval_entry_out),
               "fuse_notify_inval_entry_out");
_Static_assert(sizeof(struct kernel_backing_map) == 16, "fuse_backing_map");

#define KERNEL_BACKING_OPEN _IOW(229, 1, struct kernel_backing_map)
#define KERNEL_BACKING_CLOSE _IOW(229, 2, uint32_t)
