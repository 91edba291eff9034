/*
 * A session as the daemon knows it: its judge, its volumes and its runs.
 *
 * `lock` is held for reading by every request that turns a node into a path or asks for a verdict,
 * and for writing by whatever changes either: a rename, a reload, the start or end of a run.
 * daemon/lock_order.h has the order of the locks. Whoever holds the registry's takes a session's
 * with stalled_lock_session(), so that a source that stalls cannot stop the admin calls for other
 * sessions.
 */
#pragma once

#include "base/wire.h"
#include "daemon/admin/audit.h"
#include "daemon/gate/volume.h"
#include "daemon/thread.h"
#include "ipc/daemon_client.h"

struct served_run {
    struct served_run *next;
    char *name;
    struct volume *inbox, *outbox, *tmp;
    struct volume **extras;
    size_t extra_count;
    struct volume **save_dirs;
    size_t save_dir_count;
    bool is_dropped; /* and still listed, because the session's lock was not to be had */
};

/* All that follows from a policy and a session's settings. It is replaced as a whole. */
struct rules {
    struct policy *policy;
    struct judge *judge;     /* NULL if the profile is gone: everything is refused */
    struct volume **volumes; /* one for each mount of the policy */
    struct identity user;
    uint64_t disk_limit;
    bool audit_reads;
};

/* A session asks for one pin at a time, and the requests that wait for it may leave before. */
struct pin_question {
    pthread_mutex_t lock;
    pthread_cond_t answered;
    bool is_open;
    unsigned answers;
    int error;              /* of the last answer */
    atomic_bool has_merged; /* until a request has taken the pins */
};

/* The files named config.lock that it has made; see daemon/gate/guard_config.c. */
struct config_locks {
    pthread_mutex_t mutex; /* taken after the lock on names, and before a quota's */
    struct buffer fds;     /* of int. While one is open, no other file gets its inode number. */
};

struct session {
    struct session *next;
    atomic_uint references;
    uint64_t id;
    char *name;
    bool draft;
    time_t since;
    /* The admin call that describes it (ipc/admin_rpc.h), from which a reload makes new rules. */
    struct buffer definition;

    pthread_rwlock_t lock;
    /* Also held to replace these two, which daemon/admin/stalled.h reads without `lock`. */
    pthread_mutex_t volumes_lock;
    struct rules *rules;
    struct served_run *runs;
    struct volume *home; /* only under a disk limit */
    struct quota *disk;
    bool frozen;
    atomic_uint freezes; /* whose thaw has not finished */
    struct pin_question pin_question;
    pthread_mutex_t pin_lock; /* taken before any other by the request that takes new pins */

    struct config_locks config_locks;

    dev_t first_device;            /* its inode numbers are shown unchanged */
    atomic_uint draft_connections; /* see connection_meet_draft() */
    atomic_uint descriptors;       /* held for its open files */
    atomic_uint draft_writers;     /* files of its draft that are open for writing */
    atomic_uint queries;           /* that wait for the sidecar */
    atomic_size_t query_bytes, listing_bytes;
    struct audit_queue audit;
};

/* Call once. `workspace` is the state folder, and must last. */
void session_init(const char *workspace);
const char *session_workspace(void);

/* Held around session_all(), and by whoever adds, changes or removes a session or a run. */
void session_lock_registry(void);
void session_unlock_registry(void);

static inline void session_release_registry(const int *context UNUSED)
{
    session_unlock_registry();
}

#define HOLD_REGISTRY() HOLD_WITH(int, (session_lock_registry(), 0), session_release_registry)

struct session *session_all(void);
/* Needs the registry's lock. The result is not counted. */
struct session *session_find(uint64_t id, struct error *err);

/* Without rules yet. It is not in the registry until session_register(), which takes it over. */
struct session *session_new(const struct daemon_session *settings);
void session_register(struct session *session);
/* The caller takes over the registry's reference. */
void session_unregister(struct session *session);
struct session *session_ref(struct session *session);
void session_unref(struct session *session);

/* Opens the session's home as a volume, if its disk is limited and that is not done yet. */
must_check int session_open_home(struct session *session, struct error *err);
/* Takes over `volume`, which may be NULL, and puts it in *slot if it opens. */
must_check int session_open_volume(struct session *session, struct volume *volume,
                                   struct volume **slot, struct error *err);
void run_free(struct served_run *run);

void rules_free(struct rules *rules); /* accepts NULL */
/* Whether these rules let the session reach the source of one of their mounts. */
bool rules_may_use(const struct rules *rules, const struct volume *volume);

/* The judge of a volume, which may be NULL. NULL if the session's profile is gone. */
struct judge *session_judge_for(const struct session *session, const struct volume *volume);

/* The daemon's descriptors that are held for the session's open files and locks. */
void session_count_descriptors(struct session *session, int change);
bool session_may_open_more(const struct session *session);
/* How many more files all sessions together could open. */
long session_spare_descriptors(void);

static inline void session_lock(struct session *session, bool for_writing)
{
    lock_order_take(LOCK_SESSION);
    if (for_writing)
        pthread_rwlock_wrlock(&session->lock);
    else
        pthread_rwlock_rdlock(&session->lock);
}

/* For reading. It fails while a writer has the lock or waits for it. */
static inline bool session_try_lock(struct session *session)
{
    if (pthread_rwlock_tryrdlock(&session->lock) != 0)
        return false;
    lock_order_take(LOCK_SESSION);
    return true;
}

static inline void session_unlock(struct session *session)
{
    pthread_rwlock_unlock(&session->lock);
    lock_order_release(LOCK_SESSION);
}
