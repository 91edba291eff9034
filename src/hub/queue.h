/*
 * A runner's orders, from a client's request to its reply: delivered in a poll, admitted just
 * before they run, and delivered again whenever the runner may have lost them.
 */
#pragma once

#include "hub/hub.h"

struct order {
    struct order *prev, *next;
    char id[40];
    struct runner *runner;
    struct client *client;
    struct channel *channel; /* or NULL */
    bool named_channel;
    json_t *request;    /* as the runner gets it */
    json_t *request_id; /* the client's; or NULL */
    unsigned flags;     /* OP_* */
    size_t size;

    int64_t queued_ms;
    int64_t delivered_ms;    /* in this epoch; 0 if it was not */
    bool admitted;           /* ever, so it may have run */
    bool running;            /* admitted in this epoch */
    struct exchange *waiter; /* NULL once the client has left */
    struct upload *upload;   /* or NULL */
};

/*
 * Queues a checked request, and answers the call when it has a reply. `channel` may be NULL.
 * It changes and keeps `request`. On failure the caller still has to answer.
 */
must_check int queue_add(const struct call *call, struct runner *runner, struct channel *channel,
                         json_t *request, struct error *err);
/* Whether the runner's queue has room. */
must_check int queue_check_room(const struct runner *runner, struct error *err);
struct order *queue_find(const struct runner *runner, const char *id);
size_t queue_length(const struct runner *runner);

/* Appends the orders that are due, as JSON with commas between. False if there are none. */
bool queue_deliver(struct runner *runner, struct buffer *out);
/* The profiles under which the order may run now, as a new array; or NULL, and it is over. */
json_t *queue_admit(struct order *order);
/* These free the order. `reply` is the runner's, and is changed. */
void queue_complete(struct order *order, json_t *reply);
void queue_fail(struct order *order, const char *code, const char *format, ...) printf_like(3, 4);

/* Makes a runner's reply or event the client's: sets its "id", "runner" and "channel". */
void queue_address(json_t *message, json_t *request_id, const struct runner *runner,
                   const struct channel *channel);

/* Fails the orders that have waited too long. */
void queue_expire(struct runner *runner, int64_t now_ms);
/* A new epoch: everything is delivered again, except what was bound to the old one. */
void queue_restart(struct runner *runner);
/* The runner is gone: fails everything. */
void queue_abandon(struct runner *runner);
/* A client's grant changed: fails its orders that have not started, or with `all`, every one. */
void queue_withdraw(struct runner *runner, const struct client *client, bool all);
