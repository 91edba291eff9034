/*
 * Writing a snapshot: a tree is put together in memory, its files are copied, and then its listings
 * are stored. The caller holds batches_lock(), and has a umask of 0. Failure is a negative errno.
 */
#pragma once

#include "draft/snapshot/batch.h"

enum {
    BUILDER_MODELS = 2
};

struct new_file {
    struct stored_file stored; /* `name` is an offset in its directory's `names` */
    struct new_dir *dir;       /* its content; NULL if `stored.listing` has that already */
    bool is_dropped;
};

struct new_dir {
    struct buffer files; /* of struct new_file, in any order */
    struct buffer names;
    /* Listings of earlier snapshots, or zeros. One that turns out to be the same is shared. */
    struct batch_ref models[BUILDER_MODELS];
};

static inline size_t new_dir_count(const struct new_dir *dir)
{
    return dir->files.length / sizeof(struct new_file);
}

static inline struct new_file *new_dir_file(const struct new_dir *dir, size_t index)
{
    return (struct new_file *)dir->files.data + index;
}

static inline const char *new_dir_name(const struct new_dir *dir, const struct new_file *file)
{
    return dir->names.data + file->stored.name;
}

/* The result, or NULL, lasts until the next call for this directory. `stored` may be NULL. */
struct new_file *new_dir_add(struct new_dir *dir, const char *name,
                             const struct stored_file *stored);
/* Whether `name` is among the first `count` files, which are sorted. */
bool new_dir_has(const struct new_dir *dir, size_t count, const char *name);
void new_file_make_live(struct new_file *file);
/* Frees `file->dir` and all below it. */
void new_file_free(struct new_file *file);

/* One new batch. Its folder is made when the first thing has to go there. */
struct builder {
    struct batches *batches;
    uint32_t batch, copies;
    bool is_stored;
    struct buffer listings;
    pthread_mutex_t lock;
    struct buffer plain_dirs; /* empty directories that stand for any with their permissions */
};

#define BUILDER(name, of)                                                                          \
    AUTO(builder_free) struct builder name = {(of), .lock = PTHREAD_MUTEX_INITIALIZER}
/* Removes the batch, unless builder_finish() has succeeded. */
void builder_free(struct builder *builder);

/* Makes room for `count` copies, and gives the first. The others have the following numbers. */
must_check int builder_reserve(struct builder *builder, size_t count, struct batch_ref *first);
/*
 * Makes `stored->copy`, which was reserved, from `fd`: a file or directory that is open for
 * reading, or a symlink as O_PATH. `st` has its attributes. Any thread may call this and the next.
 */
must_check int builder_copy(struct builder *builder, int fd, const struct stat *st,
                            struct stored_file *stored);
/* The same by a hard link, for a file that never changes. */
must_check int builder_link(const struct builder *builder, int fd,
                            const struct stored_file *stored);

/* Adds the listings of the tree `root`. `models` are roots of earlier snapshots, or zeros. */
must_check int builder_add_tree(struct builder *builder, struct new_file *root,
                                const struct batch_ref models[BUILDER_MODELS],
                                struct batch_ref *out);
must_check int builder_finish(struct builder *builder);
