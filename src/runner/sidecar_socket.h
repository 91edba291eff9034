/* One of the runner's connections to the sidecar: JSON lines both ways, on the event loop. */
#pragma once

#include <event2/event.h>

#include "base/json.h"
#include "ipc/workspace.h"

struct sidecar_socket;

struct sidecar_socket_handler {
    void *context;
    /* `line` is the message's text, without the newline. Both are borrowed. */
    void (*message)(void *context, json_t *message, const char *line, size_t length);
    /* Nothing follows. The socket must be closed. */
    void (*ended)(void *context);
};

/* With `start`, it starts the workspace if need be, and blocks until that is done. */
struct sidecar_socket *sidecar_socket_open(struct event_base *base,
                                           const struct workspace *workspace, bool start,
                                           const struct sidecar_socket_handler *handler,
                                           struct error *err);
/* Takes `message`. If it cannot be sent, `ended` is called soon. */
void sidecar_socket_send(struct sidecar_socket *sidecar, json_t *message);
/*
 * The same for a client's request. One past the limits of ipc/framing.h fails here, with its code,
 * because the sidecar's refusal would carry no id.
 */
must_check int sidecar_socket_submit(struct sidecar_socket *sidecar, json_t *message,
                                     struct error *err);
/* Stops or resumes reading, which the sidecar passes on to the commands that write. */
void sidecar_socket_pause(struct sidecar_socket *sidecar, bool paused);
/* Sets *sidecar, which may be NULL, to NULL. A handler may call it. */
void sidecar_socket_close(struct sidecar_socket **sidecar);
