/* One of the runner's connections to the sidecar: JSON lines both ways, on the event loop. */
#pragma once

#include <event2/event.h>

#include "base/json.h"
#include "ipc/workspace.h"

struct pipe;

struct pipe_handler {
    void *context;
    /* `line` is the message's text, without the newline. Both are borrowed. */
    void (*message)(void *context, json_t *message, const char *line, size_t length);
    /* Nothing follows. The pipe must be closed. */
    void (*ended)(void *context);
};

/* With `start`, it starts the workspace if need be, and blocks until that is done. */
struct pipe *pipe_open(struct event_base *base, const struct workspace *workspace, bool start,
                       const struct pipe_handler *handler, struct error *err);
/* Takes `message`. If it cannot be sent, the pipe ends soon. */
void pipe_send(struct pipe *pipe, json_t *message);
/*
 * The same for a client's request. One past the limits of ipc/framing.h fails here, with its code,
 * because the sidecar's refusal would carry no id.
 */
must_check int pipe_submit(struct pipe *pipe, json_t *message, struct error *err);
/* Stops or resumes reading, which the sidecar passes on to the commands that write. */
void pipe_pause(struct pipe *pipe, bool paused);
/* Sets *pipe, which may be NULL, to NULL. A handler may call it. */
void pipe_close(struct pipe **pipe);
