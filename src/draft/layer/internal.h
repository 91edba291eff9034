/*
 * What the layer's files share.
 *
 * The tree holds real files with their real modes, so the kernel decides permissions as it would
 * on the host. A directory shows, below its own names, those of up to two host directories: the one
 * that it was moved from, and the one of its own path. The second is left out if the session has
 * removed or moved that host directory, so no host directory shows in two places.
 *
 * Calls hold `lock` for reading if they only look or take one atomic step, else for writing.
 * Nothing but the bounded content of an origin is copied while it is held.
 */
#pragma once

#include <stdatomic.h>

#include "base/lock.h"
#include "base/table.h"
#include "draft/content.h"
#include "draft/format.h"
#include "draft/layer/layer.h"
#include "draft/snapshot/snapshot.h"
#include "ipc/draft_changes.h"

/* An origin that a copy in the tree refers to. It lasts as long as the layer. */
struct known_origin {
    UT_hash_handle hh;
    struct tag tag;
    struct origin origin;
    /* How many of a host directory's subdirectories the tree covers, as of its `counted_at`. */
    nlink_t covered;
    uint64_t counted_at;
};

enum {
    PLAIN_SLOTS = 65536,
    ABSENT_SLOTS = 256,
    UNSYNCED_SLOTS = 64,
};

/* See change_log.h. */
struct change_log {
    pthread_mutex_t lock;
    struct buffer records;
    _Atomic uint64_t epoch; /* 0 while nothing is logged */
    uint64_t start;         /* the offset of the first record */
    bool is_saved;
    atomic_bool has_file; /* FORMAT_SAVED may exist */
    _Atomic uint64_t changes;
    _Atomic int64_t paused_until;
};

struct layer {
    struct source source;
    struct source *host; /* for a pinned layer, its snapshot */
    struct folders folders;
    int intent;
    dev_t host_dev;
    struct batch_ref pinned_at; /* zeros if the layer is not pinned */
    bool may_pin;
    bool is_git_dir; /* the source is one */
    bool is_root;    /* it can give a copy its true owner */
    bool switches;   /* calls come under a user who cannot reach its records */
    uid_t uid;
    int (*charge)(void *context, int64_t bytes);
    void *context;

    pthread_rwlock_t lock;
    struct buffer intents; /* as stored; under the write lock */
    bool is_writing;       /* the lock is held for writing */
    bool held;
    atomic_bool changed, has_moved_directory, is_rearranged;
    _Atomic uint64_t serial;
    /* Inodes of the tree that are known to have no tag. Only the pages in use take memory. */
    _Atomic uint64_t *plain;

    /* Hashes of directories that the tree lacks, salted with `additions` so that they go stale. */
    _Atomic uint64_t absent[ABSENT_SLOTS];
    _Atomic uint64_t additions; /* moves after every step that may have put a name into the tree */

    struct change_log log;
    bool has_deferred; /* some directories of the tree may not be filled yet */

    pthread_mutex_t tables;
    struct known_origin *origins;
    struct known_dir *dirs;
    _Atomic size_t dir_bytes, largest_total; /* of `dirs`; see lookup.c */
    uint64_t written, synced;                /* how many records, since the layer was opened */
    uint64_t unsynced[UNSYNCED_SLOTS];       /* the keys of the last ones written */
};

extern const struct source_ops layer_ops;

/* layer.c */

void layer_unlock(struct layer **layer);
struct layer *layer_lock(struct layer *layer, bool write);
#define HOLD_LAYER(of, write) HOLD_WITH(struct layer *, layer_lock(of, write), layer_unlock)

int layer_become_self(struct layer *layer);
void layer_become_user(const int *uid);
/* Until the end of the scope, acts as the daemon's user in place of the session's. */
#define AS_SELF(layer) HOLD_WITH(int, layer_become_self(layer), layer_become_user)

/* Call before any change. */
must_check int layer_begin_change(struct layer *layer);
/* Before looking into the tree's directory `fd`: see draft/checkpoint/restore.h. */
must_check int layer_fill(struct layer *layer, int fd);

/* origin_stamp() for the host's file `path`, which is open as `fd`. */
must_check static inline int layer_stamp(struct layer *layer, const char *path, int fd,
                                         struct origin *origin)
{
    return snapshot_stamp(layer->host, path, fd, layer->host_dev, origin);
}

/* pinned.c */

/* Lays the layer over the snapshot that its pin names, if it has one. */
must_check int pinned_open(struct layer *layer, const struct draft_options *options,
                           struct error *err);

/* change_log.c */

void change_log_open(struct layer *layer);
/* A part of layer_begin_change(). */
must_check int change_log_begin(struct layer *layer);
/* At any time during the call that changes `path` in one of the layer's folders. */
void change_log_add(struct layer *layer, enum change_kind kind, const char *folder,
                    const char *path);

/* lookup.c: all under the lock. */

/* What is at a path, which need not exist. */
struct lookup {
    const char *path;
    bool parent_in_tree;
    bool parent_is_made; /* by the session, so that its real owner and mode are its true ones */
    char *host_path;     /* what of the host would show here; NULL if nothing could */
    size_t below_tree;   /* how many bytes at the end of both paths lie below the tree's last
                            directory */
    bool shows_own_path; /* the host's `path` shows too, below another `host_path` */
    /* These three are filled in by lookup_open(). */
    enum {
        FOUND_FREE,
        FOUND_WHITEOUT,
        FOUND_TREE,
        FOUND_HOST
    } kind;
    int fd; /* O_PATH; see lookup_stat() */
    struct stat st;
};

void lookup_free(struct lookup *found);
#define LOOKUP(name) AUTO(lookup_free) struct lookup name = {.fd = -1}

must_check int lookup_locate(struct layer *layer, const char *path, struct lookup *found);
must_check int lookup_open(struct layer *layer, struct lookup *found); /* once it is located */
/* Both of those. */
must_check int lookup_find(struct layer *layer, const char *path, struct lookup *found);
/* The same, but a snapshot's file gets a descriptor only if it has other names. */
must_check int lookup_stat(struct layer *layer, const char *path, struct lookup *found);
/* Of the host's `path`. It needs no lock. */
must_check int lookup_stat_host(struct layer *layer, const char *path, struct stat *st);
static inline bool lookup_exists(const struct lookup *found)
{
    return found->kind == FOUND_TREE || found->kind == FOUND_HOST;
}
/* Whether the host has a file that would show if the tree had nothing here. */
bool lookup_covers_host(struct layer *layer, const struct lookup *found);

/* The host directories that show in a directory, whether or not the host has them now. */
struct shown {
    const char *paths[2]; /* the first covers the second; valid while the lock is held */
    size_t count;
    const struct origin *origin; /* of the first, if the directory is a copy of that; else NULL */
};

must_check int shown_in_tree(struct layer *layer, const char *path, struct shown *shown);
must_check int shown_at(struct layer *layer, const struct lookup *found, struct shown *shown);
/* 1 if the host's `path` has a record as a directory, which it stores without its path; else 0. */
must_check int lookup_directory_record(struct layer *layer, const char *path,
                                       struct origin *record);

/* The origin of a file of the tree, named as for tag_read(). NULL if the session made it. */
must_check int lookup_origin(struct layer *layer, int fd, const char *name, const struct stat *st,
                             struct known_origin **origin);
void lookup_note_plain(struct layer *layer, ino_t ino, bool plain);
/* Under the write lock, once a directory is gone from `path`; NULL after any directory moved. */
void lookup_forget_dir(struct layer *layer, const char *path);
/* Whether it is time to forget all directories. It needs no lock. */
bool lookup_knows_too_many(const struct layer *layer);
void lookup_forget_all(struct layer *layer);

/* describe.c: under the lock. */

/* Turns the real `st` of a file of the tree into what the session sees. */
must_check int describe_copy(struct layer *layer, int fd, const char *name, struct stat *st);
/* Adds to the `st` of the tree's directory `path` the host directories that it is no copy of. */
void describe_shown(struct layer *layer, const char *path, struct stat *st);
/*
 * The same as describe_copy() for the host's file `fd` that has several names. If the session has
 * changed it through another, *copy becomes an O_PATH descriptor of the copy.
 */
must_check int describe_linked(struct layer *layer, const char *host_path, int fd, struct stat *st,
                               int *copy);
/* Under the write lock, once the tree covers a host directory that is in the directory `fd`. */
void describe_note_covered(struct layer *layer, int fd);

static inline bool has_other_names(const struct stat *st)
{
    return !S_ISDIR(st->st_mode) && st->st_nlink > 1;
}

/* copy.c */

/* Puts `path` into the tree, if it is not there. Not under the lock. */
must_check int copy_up(struct layer *layer, const char *path, bool with_data);
/* Under the write lock: the same for each directory above `path`. */
must_check int copy_parents(struct layer *layer, const char *path);
must_check int copy_root(struct layer *layer);
/* Under the write lock: records the host file that was looked up, before it is covered. */
must_check int copy_origin(struct layer *layer, const struct lookup *found);

/* tie.c: which host directory a directory of the tree stands for. All under the write lock. */

/* Before a directory moves: makes what it shows go along. -EXDEV if that cannot be. */
must_check int tie_before_move(struct layer *layer, const struct lookup *found);
/*
 * Before and after an empty directory is removed or replaced. The first gives the origin, or NULL,
 * that the second takes.
 */
must_check int tie_before_removal(struct layer *layer, const struct lookup *found,
                                  const struct origin **origin);
void tie_after_removal(struct layer *layer, const struct origin *origin);
/*
 * Once a directory that the session made is at `path`: if the session has removed the host's
 * directory there, lets what the host adds to that show. True if so; after a failure nothing shows.
 */
bool tie_to_removed(struct layer *layer, const char *path);

/* sync.c: as the daemon's user. */

/* Puts on the disk what it takes to open the layer again. */
must_check int sync_manifest(struct layer *layer);
/* origin_write(), and notes the record for sync_records(). */
must_check int sync_write_origin(struct layer *layer, const struct origin *origin,
                                 const void *content);

/* intent.c: under the write lock. Intents are carried out last first, now or after a crash. */

enum intent {
    INTEND_WHITEOUT = 'w', /* put one at `path`, if nothing is there */
    INTEND_MODE = 'm',     /* give the directory `path` the mode `other`, in octal */
    INTEND_RMDIR = 'r',    /* remove the directory `path`, with its whiteouts */
    INTEND_MOVE = 'v',     /* the same to `other`, then move the directory `path` there */
    INTEND_TALLY = 't',    /* remove `other` from `links` unless something is at `path` */
};

must_check int intent_add(struct layer *layer, enum intent kind, const char *path,
                          const char *other);
/* Gives the directory `fd` at `path` `more` permissions, and intends to set `mode` afterwards. */
must_check int intent_open_up(struct layer *layer, const char *path, int fd, mode_t mode,
                              mode_t more);
/* Returns `result`, or if that is no failure the intents' own. */
must_check int intent_finish(struct layer *layer, int result);
must_check int intent_recover(struct layer *layer);

/* The source_ops of like names. */

int sync_records(struct source *draft);
int describe_file(struct source *draft, int fd, struct source_file *file);
int lookup_path_before_move(struct source *draft, const char *path, bool is_dir, char **before);

int change_create(struct layer *layer, const char *path, int flags, mode_t mode);
int change_make(struct source *source, const char *path, mode_t mode, const char *target);
int change_link(struct source *source, int fd, const char *path);
int change_remove(struct source *source, const char *path, bool is_dir);
int change_rename(struct source *source, const char *from, const char *to, unsigned flags);

int listing_open(struct source *source, const char *path, struct source_dir **dir);
int listing_list(struct source_dir *dir, source_entry_fn *each, void *context);
int listing_stat(struct source_dir *dir, const char *name, struct source_file *file);
void listing_close(struct source_dir *dir);
int listing_open_host_dir(struct source *source, const char *path);
bool listing_follows_host(struct source *source, const char *path);
/* Under the lock: 0 if the directory shows no name, else -ENOTEMPTY. */
must_check int listing_check_empty(struct layer *layer, const struct lookup *found);
