/*
 * Keeping one connection's kernel caches true. Work is queued here and done by a thread of the
 * connection's own, which runs only while there is any. Posting never waits, under any lock.
 */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "base/buffer.h"

struct connection;
struct fuse_req;
struct session;

/* Something happened to `name` ("" for itself) in a directory. */
struct notice {
    dev_t dev;
    ino_t ino;
    uint32_t mask; /* inotify's */
    const char *name;
};

enum sweep {
    SWEEP_CHECK = 1,   /* compare all that the kernel knows with the sources and the rules */
    SWEEP_CONTENT = 2, /* take every file to have been written */
    SWEEP_EXPIRE = 4,  /* let go of what is still right, too */
    SWEEP_ADOPT = 8,   /* keep a directory's node although its inode is another */
    SWEEP_ALL = SWEEP_CHECK | SWEEP_CONTENT | SWEEP_EXPIRE | SWEEP_ADOPT,
};

/* A notice in the queue. Its name follows, padded. */
struct queued_notice {
    dev_t dev;
    ino_t ino;
    uint32_t mask, size;
    char name[];
};

struct invalidation_work {
    struct buffer notices;
    size_t last_notice;
    struct buffer messages; /* daemon/cache/notify.h */
    struct buffer requests; /* to be answered after those */
    struct buffer paths;    /* see invalidate_paths() */
    unsigned sweep;
};

struct invalidation_queue {
    pthread_mutex_t lock;
    pthread_cond_t posted, progressed;
    struct invalidation_work work;
    uint64_t wanted, finished;
    bool is_running, is_stopped;
    void *(*run)(void *connection); /* the thread; see daemon/cache/invalidator.h */
};

void invalidate_post(struct connection *connection, const struct notice *notice);
void invalidate_sweep(struct connection *connection, unsigned sweep);
/* The same for each of a session's connections. */
void invalidate_session(const struct session *session, unsigned sweep);
/* SWEEP_ALL for some view paths only. They are records as in ipc/draft_changes.h. */
void invalidate_paths(const struct session *session, const struct buffer *paths);
/* Drops a node's cached content, and then answers `request` (may be NULL) with success. */
bool invalidate_content(struct connection *connection, uint64_t node, struct fuse_req *request);

/* A number that stands for all that has been posted so far. */
uint64_t invalidate_posted(struct connection *connection);
/* Waits until that is done; false if `deadline` came first. Hold no lock. */
bool invalidate_wait(struct connection *connection, uint64_t posted, int64_t deadline);
void invalidate_free(struct invalidation_work *work);
