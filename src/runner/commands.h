/*
 * The hub's commands on the runner, with their channels and uploads. A command is kept from its
 * delivery until the hub has its reply, so that a second delivery is recognized as a duplicate.
 */
#pragma once

#include "runner/epoch.h"

enum admission {
    ADMISSION_NONE, /* not delivered in this epoch */
    ADMISSION_WANTED,
    ADMISSION_ASKED,
    ADMISSION_GIVEN,
};

struct runner_command {
    struct runner_command *prev, *next;
    struct runner_state *runner;
    char id[NAME_LIMIT + 1];        /* the hub's, and also the one that the sidecar sees */
    char client_id[NAME_LIMIT + 1]; /* the client's; may be "" */
    json_t *client, *request;
    int64_t channel_number; /* or 0 */
    unsigned flags;         /* OP_* */
    bool is_exec, is_stream, is_status;

    enum admission admission;
    bool in_sidecar;
    struct runner_channel *channel; /* that it was sent on; NULL for the shared socket */
    json_t *taken;                  /* a reply whose artifacts are still to be uploaded */
    json_t *reply;
    bool posted;
};

/* Takes the commands of a poll. */
void commands_take(struct runner_state *runner, const json_t *items);
struct runner_command *commands_find(const struct runner_state *runner, const char *id);

/* The sidecar has replied. The command may be gone afterwards. */
void commands_take_reply(struct runner_command *command, json_t *reply);
/* Takes `reply`, and queues it for the hub. */
void commands_finish(struct runner_command *command, json_t *reply);
void commands_remove(struct runner_command *command);

/* Posts the replies and the report that are waiting, unless a post is under way. */
void commands_send_results(struct runner_state *runner);
/* At the end of an epoch: keeps only the commands that are running on the shared socket. */
void commands_reset(struct runner_state *runner);

/* The request as the sidecar takes it from a hub's client. It takes `request` and `profiles`. */
json_t *commands_wrap_request(const struct runner_state *runner, json_t *client, json_t *profiles,
                              json_t *request);

/* The channel of that number, if the hub lists it. It connects to the sidecar at its first use. */
struct runner_channel *channels_connect(struct runner_state *runner, int64_t number, json_t *client,
                                        struct error *err);
struct sidecar_socket *channels_socket(const struct runner_channel *channel);
/* Whether any channel has events that the hub has yet to accept. */
bool channels_have_events(const struct runner_state *runner);
/* Closes every channel whose number is not in the array, which may be NULL. */
void channels_keep(struct runner_state *runner, json_t *numbers);

/* The request that puts the artifacts of a failed upload on offer again. */
#define RETURN_ID OWN_ID "return"

/* Uploads the artifacts of the oldest command that has any, unless an upload is under way. */
void upload_next(struct runner_state *runner);
/* Stops the upload if it is this command's. */
void upload_cancel(struct runner_command *command);
