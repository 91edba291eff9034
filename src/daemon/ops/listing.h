/*
 * An open directory's snapshot of names. The kernel may go on with one listing from another's
 * offset, so an offset means the same in every snapshot of a directory.
 */
#pragma once

#include "daemon/inode/entry.h"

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

/* Lists anew an opened `parent`: the names that are not hidden, and the view tree's. */
must_check int listing_take(const struct call *call, struct listing *listing,
                            const struct parent_dir *parent);
/* The same from names that are each ended by NUL, a directory's by "/" and NUL. */
must_check int listing_take_names(struct listing *listing, const char *names, size_t length);
/* Gives the snapshot's memory back, if it is `done` or the session holds too much of it. */
void listing_rest(struct session *session, struct listing *listing, bool done);

/* The reply to one request to read a directory. */
struct page {
    char *data;
    size_t size, used;
};

/* 1 if the name is to be listed, 0 if not. It may give `entry` a node and attributes. */
typedef int listing_describe_fn(const struct call *call, const struct parent_dir *parent,
                                const char *name, const struct listing_item *item,
                                struct fuse_entry_param *entry);
/* Puts in the names that follow `offset`: those that `describe` admits, or with NULL all. */
must_check int listing_fill(const struct call *call, const struct parent_dir *parent,
                            struct listing *listing, off_t offset, struct page *page,
                            listing_describe_fn *describe);

typedef int listing_read_fn(const struct call *call, fuse_ino_t id, struct listing *listing,
                            off_t offset, struct page *page);
/* Answers such a request with the page that `read_page` fills. */
void listing_reply(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                   struct listing *listing, listing_read_fn *read_page);
