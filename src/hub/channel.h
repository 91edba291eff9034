/*
 * Channels, and the leases on them. The hub alone says which are open: each poll's reply lists
 * them, and the runner closes the rest, so no lost or late message can bring one back.
 */
#pragma once

#include "hub/queue.h"

struct channel {
    struct channel *prev, *next;
    struct runner *runner;
    struct client *client;
    char name[NAME_LIMIT + 1]; /* "" for the client's default channel */
    int64_t number;            /* what the runner calls it; never used twice */
    json_t *leases;            /* name: {"id": of its request, "until", "created"} */

    int64_t sequence;        /* of the last message of events that was taken */
    struct exchange *paused; /* the next one, waiting for the client to catch up */
    int64_t paused_ms;
};

struct channel *channel_find(const struct runner *runner, const struct client *client,
                             const char *name);
struct channel *channel_by_number(const struct runner *runner, int64_t number);
/* The open channel of that name, or a new one. */
struct channel *channel_open(struct runner *runner, struct client *client, const char *name,
                             struct error *err);
/* Fails what belongs to it, tells the client, and frees it. */
void channel_close(struct channel *channel, const char *reason);
/* Those of one client, or with NULL, of all. */
void channel_close_all(struct runner *runner, const struct client *client, const char *reason);
/* Closes it if it is open, and refuses the name for a while: the close may be ahead of its open. */
void channel_bury(struct runner *runner, struct client *client, const char *name);

/* Holds a message of events that found the client's log full. */
void channel_pause(struct channel *channel, struct exchange *exchange);
/* Tells the runner to send that message again. */
void channel_resume(struct channel *channel);

/* Notes a lease as its creation is queued. */
must_check int lease_add(struct channel *channel, const json_t *request, struct error *err);
/* The runner has answered a lease.create. */
void lease_settle(const struct order *order, bool created);
/* The live lease of that name, as it is kept in channel->leases; or NULL. */
json_t *lease_find(const struct channel *channel, const char *name);
/* Forgets a lease, and refuses the name for a while. Returns the channel that it was on, or NULL.
 */
struct channel *lease_bury(struct runner *runner, struct client *client, const char *name);
