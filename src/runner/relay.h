/*
 * The state of a running runner, and its link to the hub.
 *
 * There is one way to recover from anything: relay_reset() drops all that is under way and starts a
 * new epoch. The hub then delivers again every command that it has no reply to, and the sidecar's
 * journal sees to it that none of them runs twice.
 */
#pragma once

#include "http/client.h"
#include "ipc/hub_protocol.h"
#include "ipc/token.h"
#include "runner/config.h"
#include "runner/pipe.h"

/* The ids of the runner's own requests to the sidecar start so. A hub's never may. */
#define OWN_ID "own."

/* A place for one message to the hub at a time. */
struct post {
    struct transfer *transfer; /* NULL while it is free */
    struct relay *relay;
    void *context;
    /* Gets a 200, and a refusal that is this message's alone. The rest ends the epoch. */
    void (*answered)(void *context, int status, json_t *body);
};

struct relay {
    const struct runner_config *config;
    const struct workspace *workspace;
    struct event_base *base;
    struct http_client *http;
    struct pipe *pipe; /* for all that does not belong to a channel; NULL if it is lost */

    char instance[RANDOM_NAME_LENGTH + 1];
    int64_t epoch;
    bool connected;   /* the hub has answered this epoch's greeting */
    bool established; /* it once did, so that another instance now means that this one is over */
    int64_t poll_ms, patience_ms, backoff_ms;
    struct event *retry, *review;
    struct post poll;
    struct error complaint; /* the last that was logged */
    struct error *fatal;    /* filled in when the loop is broken for good */

    json_t *status;   /* the sidecar's, while a report is being made */
    json_t *report;   /* features and profiles */
    bool report_owed; /* it has changed since the hub heard it */

    struct task *tasks; /* oldest first */
    struct post admission, results;
    struct lane *lanes;
    json_t *channels; /* the numbers of those that are open */
    struct upload_state {
        struct task *task; /* NULL if none is under way */
        struct post post;
        size_t item;
        int fd;
        int64_t offset;
    } upload;
};

/* Posts `body`, which it empties, to one of the runner's routes. A failure ends the epoch soon. */
void relay_post(struct post *post, const char *route, struct buffer *body, bool binary);
/* The same for JSON, which it takes. */
void relay_post_json(struct post *post, const char *route, json_t *message);

/* Ends the epoch, and arranges for the next. Every task, lane and post may be gone afterwards. */
void relay_reset(struct relay *relay, const char *format, ...) printf_like(2, 3);
/* Starts an epoch with relay->report. */
void relay_greet(struct relay *relay);
/* Tells the hub that the runner is leaving, and waits a moment for that to get through. */
void relay_leave(struct relay *relay);

/* Asks the sidecar what it can do. The outcome goes to the hub, in a greeting if need be. */
void report_request(struct relay *relay);
/* Takes a reply with an OWN_ID. */
void report_take(struct relay *relay, json_t *reply);
