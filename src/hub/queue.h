/*
 * A runner's commands, from a client's request to its reply: delivered in a poll, admitted just
 * before they run, and delivered again whenever the runner may have lost them.
 */
#pragma once

#include "hub/hub.h"

struct queued_command {
    struct queued_command *prev, *next;
    char id[40];
    struct hub_runner *runner;
    struct hub_client *client;
    struct hub_channel *channel; /* or NULL */
    bool named_channel;
    json_t *request; /* as the runner gets it */
    unsigned flags;  /* OP_* */
    size_t size;

    int64_t queued_ms;
    int64_t delivered_ms;           /* in this epoch; 0 if it was not */
    bool admitted;                  /* ever, so it may have run */
    bool running;                   /* admitted in this epoch */
    struct exchange *waiter;        /* NULL once the client has left */
    struct artifact_upload *upload; /* or NULL */
};

/*
 * Queues a checked request, and answers the call when it has a reply. `channel` may be NULL.
 * It changes and keeps `request`. On failure the caller still has to answer.
 */
must_check int queue_add(const struct hub_call *call, struct hub_runner *runner,
                         struct hub_channel *channel, json_t *request, struct error *err);
/* Whether the runner's queue has room. */
must_check int queue_check_room(const struct hub_runner *runner, struct error *err);
struct queued_command *queue_find(const struct hub_runner *runner, const char *id);
size_t queue_length(const struct hub_runner *runner);

/* Appends the commands that are due, as JSON with commas between. False if there are none. */
bool queue_deliver(struct hub_runner *runner, struct buffer *out);
/* A new array of the profiles under which the command may run now; or NULL, and it has failed. */
json_t *queue_admit(struct queued_command *command);
/* These free the command. `reply` is changed, and taken. */
void queue_complete(struct queued_command *command, json_t *reply);
#define queue_fail(command, code, ...) queue_complete(command, protocol_failure(code, __VA_ARGS__))

/* Makes a runner's reply or event the client's: sets its "id", "runner" and "channel". */
void queue_address(json_t *message, json_t *request_id, const struct hub_runner *runner,
                   const struct hub_channel *channel);

/* Fails the commands that have waited too long. */
void queue_expire(struct hub_runner *runner, int64_t now_ms);
/* A new epoch: everything is delivered again, except what was bound to the old one. */
void queue_restart(struct hub_runner *runner);
/* The runner is gone: fails everything. */
void queue_abandon(struct hub_runner *runner);
/* A client's grant changed: fails its commands that have not started, or with `all`, every one. */
void queue_withdraw(struct hub_runner *runner, const struct hub_client *client, bool all);
