/*
 * The sidecar's end of the control directory. control.c turns the daemon's frames into calls on
 * open files, control_files.c and control_streams.c give each kind of file its behaviour, and
 * control_replies.c keeps what a session has asked and been answered. A call that has to wait is
 * parked, not given a thread.
 */
#pragma once

#include "ipc/framing.h"
#include "sidecar/exec/streams.h"
#include "sidecar/run/run.h"

/* For each session. */
enum {
    CONTROL_HANDLES_MAX = 4096,
    CONTROL_PARKED_MAX = 4096,
    CONTROL_HELD_MAX = 32 << 20, /* bytes that its open files hold, such as unfinished requests */
    CONTROL_KEPT_MAX = 1024,     /* answered requests; older ones are dropped */
    CONTROL_KEPT_BYTES_MAX = 64 << 20,
    CONTROL_LENT_MAX = 8,    /* open files that the daemon feeds from a socket */
    CONTROL_BATCH_MAX = 128, /* requests taken from one write */
};

/* What one session uses, over all of its control directories. */
struct desk {
    struct session *session;
    struct port *ports;
    struct reply *kept; /* answered, oldest first */
    size_t kept_count, kept_bytes;
    size_t dropped_bytes; /* of replies that are no longer kept, but still open */
    size_t handles, parked, held, lent;
    struct event *rest; /* pending while its writes to ctl have to wait */
    uint64_t id;
    UT_hash_handle hh;
};

/* One control directory: a run's, or that of the session's bare mounts. */
struct port {
    struct desk *desk;
    struct caller *caller;
    struct reply *replies; /* by id */
    struct handle *handles;
    struct port *prev, *next;
};

/* A request that came through `ctl`, and in time its reply. */
struct reply {
    char id[NAME_LIMIT + 1];
    struct port *port;
    bool answered, listed;
    char *text; /* NULL if memory ran out */
    size_t length, cost;
    struct streams *streams; /* of a streaming exec; else NULL */
    struct handle *handles;  /* open on it or its streams, through reply_next */
    struct reply *prev, *next;
    UT_hash_handle hh;
};

/* An open file. */
struct handle {
    uint64_t id;
    const struct file_kind *kind;
    struct port *port;
    int opener; /* a process id */
    struct parked *parked;
    bool polled; /* someone may be waiting in poll(2) */

    struct buffer content; /* session, history, denials: as at the open */
    struct framer framer;  /* ctl */
    bool in_bad_line;
    size_t held;
    struct reply *reply;
    int stream;
    bool has_lent;

    struct handle *prev, *next, *reply_prev, *reply_next;
    UT_hash_handle hh;
};

/* Each returns a negative errno value on failure. -EAGAIN parks a read or write. */
struct file_kind {
    mode_t mode;
    /* 1 means that it will call handle_opened() later. */
    int (*open)(struct handle *handle, uint64_t tag);
    /* Sends the answer itself, with control_answer(), unless it fails. */
    int (*read)(struct handle *handle, uint64_t tag, uint64_t offset, size_t size);
    ssize_t (*write)(struct handle *handle, const char *data, size_t length);
    int (*flush)(struct handle *handle, int pid);
    void (*release)(struct handle *handle);
    int (*poll)(const struct handle *handle); /* NULL: always ready */
};

extern const struct file_kind control_session, control_history, control_denials, control_ctl,
    control_reply, control_input, control_output;

void control_answer(uint64_t tag, const void *data, size_t length);
struct handle *handle_find(uint64_t id);
/* Answers the open `tag`. A failure frees the handle, which may be NULL then. */
void handle_opened(struct handle *handle, uint64_t tag, int result);
/* Tries its parked calls again. */
void handle_wake(struct handle *handle);
/* Fails its parked calls with EIO, and frees it. */
void handle_free(struct handle *handle);

/*
 * If this thread has worked long since `began_ns` of its CPU clock, as for a stored reply of many
 * megabytes, the session rests for several times that. Returns whether it does.
 */
bool desk_rest_if_costly(struct desk *desk, int64_t began_ns);
bool desk_is_resting(const struct desk *desk);

/* The control directory of `run` ("" for none), made at its first use. NULL sets errno. */
struct port *port_get(uint64_t session, const char *run);
/* Closes the session's port of `run`; or, with NULL, all of them. */
void ports_close(uint64_t session, const char *run);
void ports_close_all(void);
/* Runs a request, which it takes over. It fails if its id is missing, bad or in use. */
must_check int port_submit(struct port *port, json_t *body, struct error *err);
struct reply *port_find_reply(const struct port *port, const char *id);
must_check int reply_attach(struct reply *reply, struct handle *handle);
void reply_detach(struct handle *handle);

/* The files exec/ID/ of a streaming exec; NULL if the request did not come through `ctl`. */
struct streams *control_streams(const struct request *request);
