/*
 * The sidecar's end of the control directory. control.c turns the daemon's frames into operations
 * on open files, files.c and streams.c give each kind of file its behaviour, and replies.c keeps
 * what a session has asked and been answered. A read or write that has to wait is kept in a list,
 * and needs no thread.
 */
#pragma once

#include "ipc/framing.h"
#include "sidecar/exec/streams.h"
#include "sidecar/run/run.h"

/* For each session. */
enum {
    CONTROL_FILES_MAX = 4096,
    CONTROL_BLOCKED_MAX = 4096,
    CONTROL_BUFFERED_MAX = 32 << 20, /* bytes in its open files, such as unfinished requests */
    CONTROL_KEPT_MAX = 1024,         /* answered requests; older ones are dropped */
    CONTROL_KEPT_BYTES_MAX = 64 << 20,
    CONTROL_SHARED_SOCKETS_MAX = 8, /* open files that the daemon feeds from a socket */
    CONTROL_BATCH_MAX = 128,        /* requests taken from one write */
};

/* What one session uses, over all of its control directories. */
struct session_control {
    struct session *session;
    struct control_dir *dirs;
    struct reply *kept; /* answered, oldest first */
    size_t kept_count, kept_bytes;
    size_t dropped_bytes; /* of replies that are no longer kept, but still open */
    size_t files, blocked, buffered, shared_sockets;
    struct event *throttle; /* pending while its writes to ctl have to wait */
};

/* One control directory: a run's, or that of the session's bare mounts. */
struct control_dir {
    struct session_control *control;
    struct caller *caller;
    struct reply *replies; /* by id */
    struct open_control_file *files;
    struct control_dir *prev, *next;
};

/* A request that came through `ctl`, and in time its reply. */
struct reply {
    char id[NAME_LIMIT + 1];
    struct control_dir *dir;
    bool answered, listed;
    char *text; /* NULL if memory ran out */
    size_t length, cost;
    struct streams *streams;         /* of a streaming exec; else NULL */
    struct open_control_file *files; /* open on it or its streams, through reply_next */
    struct reply *prev, *next;
    UT_hash_handle hh;
};

/* An open file. */
struct open_control_file {
    uint64_t id;
    const struct file_kind *kind;
    struct control_dir *dir;
    int opener; /* a process id */
    struct blocked_io *blocked;
    bool polled; /* someone may be waiting in poll(2) */

    struct buffer content; /* session, history, denials: as at the open */
    struct framer framer;  /* ctl */
    bool in_bad_line;
    size_t buffered;
    struct reply *reply;
    int stream;
    bool shares_socket;

    struct open_control_file *prev, *next, *reply_prev, *reply_next;
    UT_hash_handle hh;
};

/* Each returns a negative errno value on failure. -EAGAIN blocks a read or write. */
struct file_kind {
    mode_t mode;
    /* 1 means that it will call control_file_opened() later. */
    int (*open)(struct open_control_file *file, uint64_t tag);
    /* Sends the answer itself, with control_answer(), unless it fails. */
    int (*read)(struct open_control_file *file, uint64_t tag, uint64_t offset, size_t size);
    ssize_t (*write)(struct open_control_file *file, const char *data, size_t length);
    int (*flush)(struct open_control_file *file, int pid);
    void (*release)(struct open_control_file *file);
    int (*poll)(const struct open_control_file *file); /* NULL: always ready */
};

extern const struct file_kind session_file_kind, history_file_kind, denials_file_kind,
    ctl_file_kind, reply_file_kind, input_file_kind, output_file_kind;

/* Serves one operation that a session makes on its control directory. */
void control_take_frame(const struct event_frame *frame);
void control_answer(uint64_t tag, const void *data, size_t length);
struct open_control_file *control_file_find(uint64_t id);
/* Answers the open `tag`. A failure frees the file, which may be NULL then. */
void control_file_opened(struct open_control_file *file, uint64_t tag, int result);
/* Tries its blocked reads and writes again. */
void control_file_wake(struct open_control_file *file);
/* Fails its blocked reads and writes with EIO, and frees it. */
void control_file_free(struct open_control_file *file);

/*
 * If this thread has worked long since `began_ns` of its CPU clock, as for a stored reply of many
 * megabytes, the session's writes to ctl wait for several times that. Returns whether they do.
 */
bool control_throttle_if_costly(struct session_control *control, int64_t began_ns);
bool control_is_throttled(const struct session_control *control);

/* The control directory of `run` ("" for none), made at its first use. NULL sets errno. */
struct control_dir *control_dir_get(uint64_t session, const char *run);
/* Closes the session's directory of `run`; or, with NULL, all of them. */
void control_dirs_close(struct session *session, const char *run);
/* Runs a request, which it takes over. It fails if its id is missing, bad or in use. */
must_check int control_dir_submit(struct control_dir *dir, json_t *body, struct error *err);
struct reply *control_dir_find_reply(const struct control_dir *dir, const char *id);
must_check int reply_attach(struct reply *reply, struct open_control_file *file);
void reply_detach(struct open_control_file *file);

/* The files exec/ID/ of a streaming exec; NULL if the request did not come through `ctl`. */
struct streams *control_streams(const struct request *request);
