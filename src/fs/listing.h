/*
 * An open directory's snapshot of names. The kernel may go on with one listing from another's
 * offset, so an offset means the same in every snapshot of a directory.
 */
#pragma once

#include "fs/entry.h"

enum {
    LISTING_FIRST_OFFSET = 2 /* after "." and ".." */
};

struct listing_item {
    off_t position, next_position;
    ino_t ino;
    uint32_t name;      /* where it is in `names` */
    unsigned char type; /* DT_* */
};

struct listing {
    struct listing *prev, *next;
    struct buffer items, names;
    size_t charged;
    bool is_taken;
    off_t end;        /* the offset after the last name, once that was reached; else 0 */
    uint32_t changes; /* the directory's, when the snapshot was taken */
};

struct listing *listing_new(struct connection *connection);
void listing_free(struct connection *connection, struct listing *listing);
struct listing *listing_of(const struct fuse_file_info *info);

/* Takes a new snapshot of an opened `parent`: the names that are not hidden, and the frame's. */
must_check int listing_take(const struct call *call, struct listing *listing,
                            const struct parent *parent);
/* The same from names that are each ended by NUL, a directory's by "/" and NUL. */
must_check int listing_take_names(struct listing *listing, const char *names, size_t length);
/* Gives the snapshot's memory back, if it is `done` or the session holds too much of it. */
void listing_rest(struct session *session, struct listing *listing, bool done);

size_t listing_count(const struct listing *listing);
const struct listing_item *listing_item(const struct listing *listing, size_t index);
/* The index of the item that follows `offset`. */
size_t listing_seek(const struct listing *listing, off_t offset);
