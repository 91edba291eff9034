/*
 * Channels, and the leases on them. The hub alone says which are open: each poll's reply lists
 * them, and the runner closes the rest, so no lost or late message can bring one back.
 */
#pragma once

#include "hub/queue.h"

struct hub_channel {
    struct hub_channel *prev, *next;
    struct hub_runner *runner;
    struct hub_client *client;
    char name[NAME_LIMIT + 1]; /* "" for the client's default channel */
    int64_t number;            /* what the runner calls it; never used twice */
    json_t *leases;            /* name: {"id": of its request, "until", "created"} */

    int64_t sequence;        /* of the last message of events that was taken */
    struct exchange *paused; /* the next one, waiting for the client to catch up */
    int64_t paused_ms;
};

struct hub_channel *channel_find(const struct hub_runner *runner, const struct hub_client *client,
                                 const char *name);
/* The open channel of that name, or a new one. */
struct hub_channel *channel_open(struct hub_runner *runner, struct hub_client *client,
                                 const char *name, struct error *err);
/* Fails what belongs to it, tells the client, and frees it. */
void channel_close(struct hub_channel *channel, const char *reason);
/* Those of one client, or with NULL, of all. */
void channel_close_all(struct hub_runner *runner, const struct hub_client *client,
                       const char *reason);
/* Closes it if it is open, and refuses the name for a while: a close may overtake its open. */
void channel_close_by_name(struct hub_runner *runner, struct hub_client *client, const char *name);

/* Holds a message of events that found the client's log full. */
void channel_pause(struct hub_channel *channel, struct exchange *exchange);
/* Tells the runner to send that message again. */
void channel_resume(struct hub_channel *channel);

/* Notes a lease as its creation is queued. */
must_check int channel_add_lease(struct hub_channel *channel, const json_t *request,
                                 struct error *err);
/* The runner has answered a lease.create. */
void channel_confirm_lease(const struct queued_command *command, bool created);
/* The live lease of that name, as it is kept in channel->leases; or NULL. */
json_t *channel_find_lease(const struct hub_channel *channel, const char *name);
/* Forgets a lease, and refuses the name for a while. Returns its channel, or NULL. */
struct hub_channel *channel_revoke_lease(struct hub_runner *runner, struct hub_client *client,
                                         const char *name);
