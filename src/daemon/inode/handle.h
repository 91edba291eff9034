/* Open regular files, and the choice of how the kernel reaches their content. */
#pragma once

#include "daemon/gate/resolve.h"

/* What the handles of one node share. */
struct open_inode {
    struct handle *handles;
    /* The kernel lets an inode use its page cache or one backing file, never both. */
    unsigned passthrough_count, cached_count;
    unsigned cached_readers;
    int backing_id;

    pthread_mutex_t mutex; /* for what follows (daemon/ops/locks.h) */
    struct lock_owner *lock_owners;
    atomic_int wal_guard;
    uint32_t locked_stamp;
};

struct handle {
    struct handle *prev, *next;                 /* of the connection */
    struct handle *sibling_prev, *sibling_next; /* of the node */
    struct connection *connection;
    struct node *node;
    struct open_inode *opened;
    struct volume *volume;
    char *path; /* by which it was opened */
    int fd;
    _Atomic pid_t opener;
    ino_t real_ino;
    off_t size; /* when it was opened */
    bool reads, writes;
    bool is_new;     /* its open made the file */
    bool has_waited; /* its open, for the disk */
    bool is_passthrough;
    bool is_wal_index;       /* SQLite's -shm file */
    bool is_counted[2];      /* as open, by the volume's two quotas */
    atomic_bool is_borrowed; /* see struct source_file */
    atomic_bool has_flock;
    _Atomic uint8_t level; /* the verdict, which a reload can change */
    _Atomic uint8_t guard; /* that has let it be opened for writing; see daemon/gate/guard.h */

    /* For daemon/inode/kept.h, under the connection's lock. */
    struct handle *kept_prev, *kept_next;
    unsigned users, volume_openings;
    ino_t shown_ino;
    uint16_t mode; /* that allowed the open; 0 if that did not ask the mode */
    bool is_closing;
};

struct handle *handle_of(const struct fuse_file_info *info);
/* With the connection's lock: the oldest of a node's handles, or NULL. */
struct handle *handle_first(const struct node *node);

/*
 * Takes over target->fd, and fills in the reply to the current request. With O_PATH among the
 * flags, the handle neither reads nor writes.
 */
must_check int handle_open(const struct call *call, struct node *node, struct node_file *target,
                           bool is_new, struct fuse_file_info *info);
/* For one that no request is using. */
void handle_stop_writing(struct handle *handle);
/* Its locks must have been released. */
void handle_close(struct handle *handle);

/* gate_check() with the verdict that the handle has now. Needs no lock. */
must_check int handle_check(const struct call *call, const struct handle *handle, enum need need);
/* The handle's judged path, for records. It borrows the handle's strings: do not free it. */
struct judged_path handle_path(const struct handle *handle);

/*
 * A new descriptor for a node from one of its handles, and its judged path; or -ESTALE. With
 * `only_unlinked`, only if this session has removed its last name.
 */
must_check int handle_lend(const struct call *call, struct node *node, bool only_unlinked,
                           struct judged_path *judged, struct source_file *file);
/* A new descriptor for a file that its maker still has open, and its mode; else -1. */
must_check int handle_lend_new(const struct call *call, const struct node *node, mode_t *mode);
/* A draft has copied the node to `fd`: those who read the host's file now read the copy. */
void handle_follow_copy(struct connection *connection, struct node *node, int fd);
/* A rename has copied the node to `fd`, in `volume`: those who have it open now use the copy. */
void handle_follow_save(struct connection *connection, struct node *node, struct volume *volume,
                        int fd);
