/*
 * Snapshots of a directory's names. The kernel need not say when it opens or closes a directory,
 * and may go on with one listing from another's offset. So a snapshot belongs to no reader, and an
 * offset means the same in every snapshot of a directory.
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
    uint64_t dir;               /* its `number` */
    uint32_t readings, changes; /* the directory's, before the snapshot was taken */
    struct buffer items, names;
    bool is_taken;
};

/* Answers a request for what follows the last name, which needs no snapshot. False for another. */
bool listing_reply_if_over(fuse_req_t req, struct node *dir, off_t offset);

/*
 * A snapshot for a reader at `offset`, no older than the start of any reader; or NULL. If none has
 * been kept, it is not `is_taken`. It is the caller's until listing_reply() or listing_free().
 */
struct listing *listing_get(struct connection *connection, struct node *dir, off_t offset);
void listing_free(struct listing **listing);
#define autolisting AUTO(listing_free)
void listing_free_all(struct connection *connection);

/* Lists an opened `parent`: the names that are not hidden, and the view tree's. */
must_check int listing_take(const struct call *call, struct listing *listing,
                            const struct parent_dir *parent);
/* The same from names that are each ended by NUL, a directory's by "/" and NUL. */
must_check int listing_take_names(struct listing *listing, const char *names, size_t length);

/* 1 if the name is to be listed, 0 if not. It may give `entry` a node and attributes. */
typedef int listing_describe_fn(const struct call *call, const struct parent_dir *parent,
                                const char *name, const struct listing_item *item,
                                struct fuse_entry_param *entry);
/*
 * Answers with the names that follow `offset`: those that `describe` admits, or with NULL all. It
 * takes *listing if more is to come. After a failure nothing has been sent.
 */
must_check int listing_reply(const struct call *call, const struct parent_dir *parent,
                             struct listing **listing, size_t size, off_t offset,
                             listing_describe_fn *describe);
