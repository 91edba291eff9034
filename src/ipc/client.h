/*
 * Talking to a workspace's sidecar as its owner: JSON lines on a local socket. Calls block, and a
 * client serves one thread. It needs neither libevent nor SQLite.
 *
 * A runner speaks for a hub's clients by wrapping each request:
 *     {"as":{"client":"NAME","profiles":["P"],"artifact_roots":["/a/out"]},"request":{...}}
 * Replies and events come back unwrapped. Streams and leases end with the connection; sessions and
 * runs belong to the client and outlast it. An open connection keeps the workspace from idling.
 */
#pragma once

#include "base/json.h"
#include "ipc/workspace.h"

struct client;

/* Connects, and starts the workspace first if need be. A bad policy fails here. */
struct client *client_open(const struct workspace *workspace, struct error *err);
/* Connects only if the workspace is running; otherwise err->number is ESRCH. */
struct client *client_open_running(const struct workspace *workspace, struct error *err);
/* workspace_locate() for the value of -p, then client_open(). */
struct client *client_open_policy(const char *policy, struct error *err);
/* After a call has failed with ECONNRESET: connects to the next sidecar, if there is one. */
must_check int client_reconnect(struct client *client, struct error *err);
/* From now on, a call that finds the workspace stopped or stopping does not start it again. */
void client_never_start(struct client *client);
void client_close(struct client *client); /* accepts NULL */

static inline void client_closep(struct client **client)
{
    client_close(*client);
}
#define autoclient AUTO(client_closep)

const struct workspace *client_workspace(const struct client *client);
/* The socket, to poll or to hand to an event loop. Nothing is buffered when a client is new. */
int client_fd(const struct client *client);

/* Sends one message, which stays the caller's, with the descriptor `fd` unless it is negative. */
must_check int client_send(struct client *client, const json_t *message, int fd, struct error *err);
/* Whether a whole message is buffered, so that polling the socket would miss it. */
bool client_has_message(const struct client *client);
/* The next reply or event. If the sidecar went away, NULL with ECONNRESET and "unavailable". */
json_t *client_receive(struct client *client, struct error *err);

/*
 * Sends `request`, which it takes over (NULL counts as out of memory), and returns the reply's
 * `result`, for the caller to release. Events are dropped. An error reply fills `err`, with its
 * code:    autojson json_t *result = client_call(client, json_pack("{ss}", "op", "status"), &err);
 */
json_t *client_call(struct client *client, json_t *request, struct error *err);

/*
 * The same for a first request that can be repeated. If the workspace turns out to be on its way
 * down, as just after its daemon died, it is started again and asked anew.
 */
json_t *client_call_afresh(struct client *client, json_t *request, struct error *err);

struct client_options {
    const int *fd; /* a descriptor to attach, or NULL */
    /* Gets each event, borrowed. A negative errno value, with `err` filled, ends the call. */
    int (*on_event)(void *context, const json_t *event, struct error *err);
    void *context;
};
json_t *client_call_with(struct client *client, json_t *request,
                         const struct client_options *options, struct error *err);
json_t *client_call_afresh_with(struct client *client, json_t *request,
                                const struct client_options *options, struct error *err);

/* Fills `err` from a reply whose `ok` is false, and returns its negative errno value. */
int client_reply_error(const json_t *reply, struct error *err);
