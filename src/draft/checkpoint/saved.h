/*
 * Files and directories as a checkpoint keeps them. A directory's content is a listing in a pack,
 * so checkpoints share every directory in which nothing has changed. A long listing is stored in
 * parts, which are shared too. Failure is a negative errno value; a damaged listing is -EIO.
 */
#pragma once

#include "draft/checkpoint/pack.h"
#include "draft/format.h"

/* A directory has each flag that something below it has. */
enum {
    SAVED_LINKED = 1, /* it has other names, which have the same `ino` */
    /*
     * It must be made at once (restore.h): it comes from the host's file or hides that, is named
     * .git, or is a directory that has extended attributes or lacks a permission of its owner.
     */
    SAVED_UNDEFERRED = 2,
};

struct saved {
    const char *name;
    uint64_t mode, uid, gid, flags;
    uint64_t mtime_s, mtime_ns;
    /* If a file still has these two, it is unchanged. They are 0 where that would prove nothing. */
    uint64_t ino, ctime_ns;
    uint64_t files;        /* how many that are no directories: itself, or all below it */
    struct extent content; /* a file's bytes, a symlink's target, or a directory's listing */
    struct tag tag;        /* of a type that cannot have attributes; else zeros */
    const char *xattrs;    /* see saved_next_xattr() */
    uint64_t xattrs_length;
};

/* Whether the two have the same type, permissions, owner and extended attributes. */
bool saved_same_attributes(const struct saved *a, const struct saved *b);
/* The same, and also their times and content. */
bool saved_same(const struct saved *a, const struct saved *b);

struct saved_xattr {
    const char *name, *value;
    size_t length;
};

/* Whether checkpoints keep this extended attribute. */
bool saved_keeps_xattr(const char *name);
void saved_put_xattr(struct buffer *xattrs, const struct saved_xattr *xattr);
/* Each in turn. Start with *at = 0. */
bool saved_next_xattr(const struct saved *saved, size_t *at, struct saved_xattr *xattr);

/* A directory's entries, sorted by strcmp() of their names. They point into `bytes`. */
struct saved_dir {
    const struct saved *items;
    size_t count;
    /* The rest is private. */
    struct extent extent;
    struct buffer bytes, parts, decoded;
};

void saved_dir_free(struct saved_dir *listing);
#define SAVED_DIR(name) AUTO(saved_dir_free) struct saved_dir name = {0}

/* For a `dir` that is NULL or no directory, the listing is empty. */
must_check int saved_dir_read(struct packs *packs, const struct saved *dir,
                              struct saved_dir *listing);
const struct saved *saved_dir_find(const struct saved_dir *listing, const char *name);
/* Of a listing that is stored in parts: where they are. Returns how many. */
size_t saved_dir_parts(const struct saved_dir *listing, const struct extent **parts);

/* A listing in the making. `= {0}` is empty. */
struct dir_writer {
    struct buffer bytes, ends;
    uint64_t files, flags;
};

void dir_writer_free(struct dir_writer *writer);
/* In the order of their names. */
void dir_writer_add(struct dir_writer *writer, const struct saved *saved);
/* Sets the `content` and `files` of `dir`, and adds to its flags. What `old` has is not rewritten.
 */
must_check int dir_writer_finish(struct packs *packs, const struct dir_writer *writer,
                                 const struct saved_dir *old, struct saved *dir);

/* Either of `old` and `new` may be NULL. A result other than 0 ends the walk, which returns it. */
typedef int saved_pair_fn(void *context, const struct saved *old, const struct saved *new);
/* Goes through the names in two listings. */
must_check int saved_dir_each_pair(const struct saved_dir *before, const struct saved_dir *after,
                                   saved_pair_fn *each, void *context);
/* The same for two directories, which it reads with saved_dir_read(). */
must_check int saved_each_pair(struct packs *packs, const struct saved *old,
                               const struct saved *new, saved_pair_fn *each, void *context);

static inline const char *saved_pair_name(const struct saved *old, const struct saved *new)
{
    return new ? new->name : old ? old->name : "";
}

static inline bool saved_is_dir(const struct saved *saved)
{
    return saved && S_ISDIR(saved->mode);
}
