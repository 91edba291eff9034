/*
 * The bytes that checkpoints keep. They lie in packs: files with random names that never change
 * once their writer is done, so that sessions can share them by hard links. Small things are packed
 * together, and a large file is a pack of its own. Failure is a negative errno value.
 */
#pragma once

#include "base/buffer.h"

enum {
    PACK_SMALL_MAX = 128 << 10, /* a file with more bytes is a pack of its own */
};

/* An empty one is all zeros. */
struct extent {
    uint64_t pack, offset, length;
};

static inline bool extent_equal(struct extent a, struct extent b)
{
    return a.pack == b.pack && a.offset == b.offset && a.length == b.length;
}

/* Listings are outdated sooner than content, so the two never share a pack. */
enum pack_kind {
    PACK_CONTENT,
    PACK_LISTINGS,
    PACK_KINDS
};

struct open_pack {
    uint64_t id, length; /* the id is 0 while none is open */
    int fd;
};

/* One folder of packs, for one thread. */
struct packs {
    int dir;
    uint64_t room;      /* the bytes that may still be written; more is -EDQUOT */
    uint64_t disk_room; /* the same without holes; more is -ENOSPC */
    /* The rest is private. */
    struct open_pack reading[PACK_KINDS], writing[PACK_KINDS];
    struct buffer unsynced; /* ids */
};

/* Opens the folder `name` in `dir`, with unlimited room. Close it also after a failure. */
must_check int packs_open(struct packs *packs, int dir, const char *name);
void packs_close(struct packs *packs);
#define PACKS(name) AUTO(packs_close) struct packs name = {.dir = -1}

/* Appends the bytes to `out`. A pack that is missing or too short is -EIO. */
must_check int packs_read(struct packs *packs, enum pack_kind kind, struct extent extent,
                          struct buffer *out);
/* Fills the empty regular file `fd`. */
must_check int packs_read_file(struct packs *packs, struct extent extent, int fd);
/* 1 if the regular file `fd` has just these bytes. 0 if not, or if it is large and has holes. */
must_check int packs_match_file(struct packs *packs, struct extent extent, int fd);

must_check int packs_write(struct packs *packs, enum pack_kind kind, const struct buffer *bytes,
                           struct extent *extent);
/* The content of the regular file `fd`, which may be changing meanwhile. */
must_check int packs_write_file(struct packs *packs, int fd, struct extent *extent);
/* Puts all that was written on the disk. Later writes go to new packs. */
must_check int packs_sync(struct packs *packs);
/* Lets go of what was written and not synced, before its packs are removed. */
void packs_abandon(struct packs *packs);

struct pack_name {
    char text[17];
};

struct pack_name pack_name(uint64_t id);
