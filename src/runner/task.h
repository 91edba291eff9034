/*
 * The hub's commands on the runner. One is kept from its delivery until the hub has its reply, so
 * that a second delivery is known for what it is.
 */
#pragma once

#include "runner/relay.h"

enum admission {
    ADMISSION_NONE, /* not delivered in this epoch */
    ADMISSION_WANTED,
    ADMISSION_ASKED,
    ADMISSION_GIVEN,
};

struct task {
    struct task *prev, *next;
    struct relay *relay;
    char id[NAME_LIMIT + 1];        /* the hub's, and also the one that the sidecar sees */
    char client_id[NAME_LIMIT + 1]; /* the client's; may be "" */
    json_t *client, *request;
    int64_t channel; /* or 0 */
    unsigned flags;  /* OP_* */
    bool is_exec, is_stream, is_status;

    enum admission admission;
    bool in_sidecar;
    struct lane *lane; /* that it went down; NULL for the shared pipe */
    json_t *taken;     /* a reply whose artifacts are still to be uploaded */
    json_t *reply;
    bool posted;
};

/* Takes the commands of a poll. */
void tasks_take(struct relay *relay, const json_t *commands);
struct task *task_find(const struct relay *relay, const char *id);

/* The sidecar has replied. The task may be gone afterwards. */
void task_answered(struct task *task, json_t *reply);
/* Has `reply`, which it takes, sent to the hub. */
void task_conclude(struct task *task, json_t *reply);
void task_free(struct task *task);

/* Posts the replies and the report that are waiting, unless a post is under way. */
void tasks_send_results(struct relay *relay);
/* At the end of an epoch: keeps only the tasks that are running on the shared pipe. */
void tasks_reset(struct relay *relay);

/* The request as the sidecar takes it from a hub's client. It takes `request` and `profiles`. */
json_t *task_wrap(const struct relay *relay, json_t *client, json_t *profiles, json_t *request);

/* Uploads the artifacts of the oldest task that has any, unless an upload is under way. */
void upload_next(struct relay *relay);
/* Stops the upload if it is this task's. */
void upload_cancel(struct task *task);
