/* The daemon's end of the event stream (ipc/event_stream.h). Nothing here waits for the sidecar. */
#pragma once

#include "base/table.h"
#include "daemon/gate/call.h"
#include "ipc/event_stream.h"

/* A request that the sidecar has to answer. The asker allocates it, perhaps with more after it. */
struct sidecar_query {
    fuse_req_t req;
    struct connection *connection;
    /* Called once, on any thread and with no lock. It answers `req`; the relay frees the rest. */
    void (*answer)(struct sidecar_query *query, const struct event_frame *frame);

    uint64_t tag, unique;
    size_t bytes;
    struct buffer unsent; /* while there is no stream */
    int64_t deadline;
    struct sidecar_query *next;
    UT_hash_handle hh;
};

/* `wake` is told of each EVENT_WAKE, and with 0 that the stream has ended. */
must_check int relay_start(void (*wake)(uint64_t handle), struct error *err);
/* Replaces the stream, and returns the sidecar's end. */
must_check int relay_open(void);

/* Takes over `query`. The frame follows the session's audit records so far. */
void relay_ask(struct sidecar_query *query, struct event_frame *frame);
/* Sends a frame that has no answer, after everybody's audit records. False without a stream. */
bool relay_tell(const struct event_frame *frame);
/* Passes on the interrupt of one request, or with 0 fails all the connection's queries. */
void relay_interrupt(struct connection *connection, uint64_t unique);
/* Before the daemon exits: waits a moment for the sidecar to take what is queued. */
void relay_flush(void);
