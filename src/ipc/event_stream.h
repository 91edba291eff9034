/*
 * The event stream: frames between the daemon and the sidecar, on which neither waits
 * for the other. It carries audit records, and the control directory as requests and answers.
 */
#pragma once

#include "base/buffer.h"

enum event_type {
    /*
     * From the daemon, with no answer. EVENT_AUDIT has `session`, `pid` (the calling thread, if
     * known), `flags` (an audit_kind), `size` (how many times), `offset` (ms since 1970), `name`
     * (the action: "read", "write", "create", "remove", "rename", ...), `path` and `data` (a
     * denial's reason, or a rename's or link's new path). A NUL and a hint may follow a reason.
     * `run` is set for a run's own mounts.
     * `ancestors` lists a denied thread's process and its ancestors, to tell whose run it was.
     */
    EVENT_AUDIT,
    EVENT_MARK,     /* `tag` is daemon_mark()'s */
    EVENT_DETACHED, /* the connection `handle` of `session` has ended */

    /*
     * From the daemon: the thread `pid` is about to change git's state in the draft of the mount
     * `path`, which has no pin. It is answered as those below; `size` counts the files of the draft
     * that pinning has changed.
     */
    EVENT_PIN,

    /*
     * From the daemon, about `path` below .sbx ("" is .sbx itself; inbox and outbox never come
     * here). Each has `session`, `run` ("" through a bare mount) and a `tag`, and gets exactly one
     * EVENT_ANSWER with that tag, at any later time and in any order.
     */
    EVENT_STAT,  /* answer: `flags` is the mode, with its type */
    EVENT_LIST,  /* answer: `data` is names, each ended by NUL, a directory's by "/" and NUL */
    EVENT_OPEN,  /* `handle` names the open file from now on; `flags` are open(2)'s */
    EVENT_READ,  /* `handle`, `offset`, `size`, `flags`; answer: `data`, empty at the end */
    EVENT_WRITE, /* `handle`, `data`, `flags`; answer: `size` taken */
    EVENT_FLUSH, /* `handle`: one close(2) of perhaps many, which returns the answer's error */
    EVENT_POLL,  /* `handle`; answer at once: `flags` are the poll(2) events that are ready */

    /* From the daemon, with no answer. */
    EVENT_RELEASE,   /* `handle`: the last close */
    EVENT_INTERRUPT, /* the caller of `tag` got a signal: answer it now, with EINTR if need be */

    /* From the sidecar. */
    EVENT_ANSWER, /* `tag`, and `error` (a positive errno value) or the result */
    EVENT_WAKE,   /* `handle` may have become ready for poll(2) */
};

enum audit_kind {
    AUDIT_CHANGE,
    AUDIT_READ,
    AUDIT_DENIED,
    AUDIT_ASKED,   /* denied by an `ask` rule: a question for the owner */
    AUDIT_HIDDEN,  /* denied on a hidden path: for the owner's eyes only */
    AUDIT_DROPPED, /* `size` records of this session were lost to a flood */
};

enum {
    EVENT_ANCESTORS_MAX = 32,
    EVENT_FRAME_MAX = 4 << 20,
};

/* A decoded frame's strings point into it, and are never NULL. `data` is followed by NUL. */
struct event_frame {
    enum event_type type;
    uint64_t tag, session, handle, offset, size, flags;
    int error;
    int pid;
    const char *run, *name, *path;
    const char *data;
    size_t data_length;
    int ancestors[EVENT_ANCESTORS_MAX];
    size_t ancestor_count;
};

void event_stream_encode(struct buffer *out, const struct event_frame *frame);
/* Hands over and removes the whole frames at the start of `input`. 0 or -EPROTO. */
must_check int event_stream_take_frames(struct buffer *input,
                                        void (*take)(const struct event_frame *frame));
/* Adds one to the `size` of an encoded frame. */
void event_stream_count_again(char *frame);
