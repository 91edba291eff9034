/* One FUSE connection: a session's mount, with its own nodes and kernel caches. Counted. */
#pragma once

#include "base/hash_table.h"
#include "daemon/admin/session.h"
#include "daemon/cache/invalidate.h"

enum {
    CONNECTION_INTERRUPTS = 32
};

struct connection {
    struct connection *next;
    atomic_uint references;
    uint64_t id;
    struct session *session;
    enum daemon_view view;
    bool shared;    /* with other users, whose permissions the kernel checks */
    bool no_git;    /* see DAEMON_ATTACH_NO_GIT */
    bool is_cached; /* see DAEMON_ATTACH_CACHED */
    int fd;
    struct fuse_session *fuse;
    atomic_bool passthrough;
    atomic_bool maps_direct_files; /* the kernel can map a file that bypasses its cache */
    atomic_bool expires_entries;   /* the kernel can expire an entry without removing it */
    atomic_bool ending;            /* every request is refused */
    atomic_bool has_ended;
    atomic_bool knows_draft;   /* it is among the session's `draft_connections` */
    atomic_uint stuck_threads; /* that wait for a stalled source */
    _Atomic uint64_t requests;
    /* When the kernel last got a cache entry without a watch; see entry_unwatched_expiry(). */
    _Atomic int64_t told_brief_ms, told_remote_ms;

    /* Guards what follows, and all that can change in a node or an open file. No I/O under it. */
    pthread_mutex_t lock;
    struct node *root; /* it and its view path never change, and need no lock */
    struct hash_table names, inodes;
    uint32_t generation; /* of the verdicts kept in directories */
    uint32_t draft_changes;
    uint64_t directories_made; /* counts the nodes of directories */
    struct handle *handles;
    struct handle *kept; /* daemon/inode/kept.h: those that nobody uses, oldest first */
    unsigned kept_count;
    bool has_mapped;          /* some node may have `may_be_mapped` */
    struct listing *listings; /* that wait for their readers, oldest first */
    unsigned listing_count;
    unsigned relistings;             /* opens of directories whose listing the kernel had */
    bool has_refused_dir;            /* it has met a directory that cannot be listed */
    struct pending_request *pending; /* daemon/admin/stalled.h */
    unsigned abandoned_count;
    struct buffer deferred_forgets; /* of struct fuse_forget_data, while that count is not 0 */
    uint64_t interrupts[CONNECTION_INTERRUPTS];
    unsigned interrupt_count;

    struct invalidation_queue invalidations;
    void (*destroy)(struct connection *); /* see daemon/kernel/attach.h */
};

static inline struct connection *connection_lock(struct connection *connection)
{
    lock_order_take(LOCK_CONNECTION);
    pthread_mutex_lock(&connection->lock);
    return connection;
}

static inline void connection_unlock(struct connection *connection)
{
    pthread_mutex_unlock(&connection->lock);
    lock_order_release(LOCK_CONNECTION);
}

static inline void connection_release(struct connection **connection)
{
    connection_unlock(*connection);
}

#define HOLD_CONNECTION(of) HOLD_WITH(struct connection *, connection_lock(of), connection_release)

struct connection *connection_ref(struct connection *connection);
void connection_unref(struct connection *connection);
/* Puts it into connection_list(), which takes a reference. */
void connection_enlist(struct connection *connection);
/* Takes it out of connection_list(), once. The caller has a reference. */
void connection_unlist(struct connection *connection);

/*
 * Before the kernel learns anything about a draft's files. No watch reports what another connection
 * does to those, so this returns true if one of the session's already knows them.
 */
bool connection_meet_draft(struct connection *connection);

/* Counted references to connections, given back by scope. */
struct connections {
    struct connection **items;
    size_t count;
    bool failed;
};

/* Those of `session`, or with NULL all. */
struct connections connection_list(const struct session *session);
void connections_free(struct connections *list);
#define autoconnections AUTO(connections_free)

/* An interrupt can overtake its request, so the last few are remembered. */
void connection_note_interrupt(struct connection *connection, uint64_t unique);
/* True, too, once the connection is ending. Ask after parking a request. */
bool connection_was_interrupted(struct connection *connection, uint64_t unique);
