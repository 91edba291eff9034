/* Audit records on their way to the sidecar. A session's flood fills only its own queue. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "ipc/event_stream.h"

/* Set `session`; the rest starts as zeros. */
struct audit_queue {
    uint64_t session;
    struct audit_queue *prev, *next; /* among those with records */
    struct buffer frames;
    size_t last_frame;
    uint64_t last_key;
    uint64_t dropped;
    atomic_size_t bytes;
};

struct audit_event {
    enum audit_kind kind;
    pid_t pid;
    const char *run, *action, *path, *detail, *hint; /* each may be NULL */
};

struct audit_reader {
    void (*wake)(void); /* there are records; it must take no lock */
    bool (*is_present)(void);
};

/* Call once, before any record is added. */
void audit_start(struct audit_reader reader);
/* Never waits, so any lock may be held. */
void audit_add(struct audit_queue *queue, const struct audit_event *event);
/* Slows a session that records faster than the sidecar stores. Hold no lock. */
void audit_keep_pace(struct audit_queue *queue);

/* Appends the frames of `queue` (NULL: of every session) to `out`. A NULL `out` drops them. */
void audit_take(struct audit_queue *queue, struct buffer *out);
bool audit_is_pending(void);
