/*
 * Sessions with a source that has stopped answering. A request that waits for such a source keeps
 * its thread and its session's lock. These functions keep it from holding up anything else.
 */
#pragma once

#include "daemon/kernel/connection.h"

struct fuse_forget_data;

/* Fails with -ETIMEDOUT, naming the mount, if its source does not answer. */
must_check int stalled_check_volume(const struct volume *volume, struct error *err);

enum stalled_scope {
    STALLED_SOURCES, /* each network or FUSE source that the session may use */
    /*
     * For a wait that takes long: all that a request of the session can be waiting for, which
     * includes its --read and --write paths and the file systems mounted inside its sources.
     */
    STALLED_ALL,
};

/* stalled_check_volume() for several. Hold no session's lock. */
must_check int stalled_check(struct session *session, enum stalled_scope scope, struct error *err);

/* Takes the session's lock for writing, unless a stalled source keeps that from happening. */
must_check int stalled_lock_session(struct session *session, struct error *err);

/* A request that a thread is serving. Set the header's fields; the rest starts as zeros. */
struct pending_request {
    struct pending_request *prev, *next;
    uint64_t unique, node;
    uint32_t opcode;
    pid_t pid;
    unsigned rounds; /* of the watching thread that it has lasted */
    bool is_stuck, is_abandoned;
};

/*
 * An abandoned request has been answered, but its thread still runs. The kernel then releases the
 * file and forgets the nodes that this thread uses. So a release waits here for such a thread, and
 * stalled_forget() keeps the nodes until the connection's last one has ended.
 */
void stalled_begin_request(struct connection *connection, struct pending_request *pending);
void stalled_end_request(struct connection *connection, struct pending_request *pending);
void stalled_forget(struct connection *connection, const struct fuse_forget_data *items,
                    size_t count);

/*
 * Starts the thread that watches pending requests. Once the daemon has read a request, the kernel
 * lets its process die only after the answer. So while a source stalls, this thread fails the
 * requests of processes that are being killed.
 */
must_check int stalled_start(void);
/* Whether a fatal signal waits for the thread, or it is already closing its files to exit. */
bool stalled_is_dying(pid_t thread);
/* A request is pending: the watching thread is to have a look. */
void stalled_wake(void);
/* The threads of all connections that wait for a stalled source. */
unsigned stalled_thread_count(void);
