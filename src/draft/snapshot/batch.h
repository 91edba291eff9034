/*
 * How snapshots are stored; sbxfs-drafts(7) describes it. A snapshot is a tree of listings. All
 * that one capture adds goes into a new folder, a batch, which never changes afterwards. A listing
 * or a file that is as it was in an earlier snapshot stays in that one's batch, and is shared.
 *
 * Failure is a negative errno value, and -EIO for what is damaged. Any thread may call.
 */
#pragma once

#include <pthread.h>

#include "draft/format.h"

#define SNAPSHOTS_FOLDER "snapshots" /* in the workspace's folder */
#define SNAPSHOTS_LOCK "lock"
#define SNAPSHOTS_LATEST "latest" /* for each source, a folder with the pin of its last capture */
#define BATCH_LISTINGS "listings"
#define BATCH_SYNCED "synced" /* exists once the batch is on the disk */

enum {
    BATCH_FOLDER_FILES = 64 /* ext4 searches a small directory name by name, twice for a new one */
};

/* A file by its number, or a listing by its offset in units of 8 bytes. No batch is 0. */
struct batch_ref {
    uint32_t batch, number;
};

enum {
    /* Nothing is stored, and the host's file of this path shows: it is ignored, or unreadable. */
    STORED_LIVE = 1,
    /* The file may have changed without getting another ctime, so no later snapshot shares it. */
    STORED_RACY = 2,
    /* Another file of the snapshot may have the same inode number. */
    STORED_RENUMBERED = 4,
    /* Its mtime is not the host's, but the time at which it replaced the file of an older snapshot.
     */
    STORED_TOUCHED = 8,
};

/* A name in a listing, with the attributes that the host's file had. */
struct stored_file {
    uint64_t dev; /* 0 for the device of the source's root */
    uint64_t ino, size, blocks, birth_ns;
    int64_t mtime, ctime;
    uint32_t mtime_ns, ctime_ns;
    uint32_t mode, uid, gid, nlink;
    /* Has the content, permissions and extended attributes. That of a directory is empty. */
    struct batch_ref copy;
    struct batch_ref listing; /* of a directory */
    uint32_t name;            /* its offset behind the listing's last file */
    uint32_t flags;
};

/* The names follow `files`, each ended by a NUL. */
struct stored_listing {
    uint32_t size; /* of all of it; a multiple of 8 */
    uint32_t count;
    struct stored_file files[]; /* sorted as by strcmp() */
};

static inline const char *stored_name(const struct stored_listing *listing,
                                      const struct stored_file *file)
{
    return (const char *)(listing->files + listing->count) + file->name;
}

static inline bool stored_is_dir(const struct stored_file *file)
{
    return file && !(file->flags & STORED_LIVE) && S_ISDIR(file->mode);
}

static inline bool stored_same_ctime(const struct stored_file *a, const struct stored_file *b)
{
    return a->ctime == b->ctime && a->ctime_ns == b->ctime_ns;
}

static inline bool stored_same_mtime(const struct stored_file *a, const struct stored_file *b)
{
    return a->mtime == b->mtime && a->mtime_ns == b->mtime_ns;
}

static inline bool batch_ref_equal(struct batch_ref a, struct batch_ref b)
{
    return a.batch == b.batch && a.number == b.number;
}

/* Sets the attributes that a `struct stat` has. */
void stored_set_stat(struct stored_file *file, const struct stat *st, dev_t root_dev);
/* NULL if there is no such name. Accepts a NULL `listing`. */
const struct stored_file *stored_find(const struct stored_listing *listing, const char *name,
                                      size_t length);

/* A workspace's batches, as far as they have been read. */
struct batches {
    int dir;
    pthread_mutex_t lock;
    struct mapped_batch *mapped;
};

must_check int batches_open(struct batches *batches, const char *workspace, bool make);
void batches_close(struct batches *batches);
#define BATCHES(name) AUTO(batches_close) struct batches name = {.dir = -1}
/* Waits until nobody else adds or removes batches, and returns the descriptor that holds that. */
must_check int batches_lock(const struct batches *batches);

/* The listing lasts until batches_close(). */
must_check int batches_listing(struct batches *batches, struct batch_ref ref,
                               const struct stored_listing **listing);
/* A snapshot's root is the only file of the listing `ref`. */
must_check int batches_root(struct batches *batches, struct batch_ref ref,
                            const struct stored_file **root);
/*
 * The file at `path`, or the live one on the way to it. The errors are those of a lookup that
 * follows no symlink.
 */
must_check int batches_find(struct batches *batches, const struct stored_file *root,
                            const char *path, const struct stored_file **file);

/* Paths from the folder of all batches. */
struct short_name batch_path(uint32_t batch, const char *name);
struct short_name batch_copy_path(struct batch_ref copy);

/* Puts a batch, and with it all older ones, on the disk, unless that is known to be done. */
must_check int batches_sync(const struct batches *batches, uint32_t batch);
