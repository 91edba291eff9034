/*
 * The state of a running runner, and its messages to the hub.
 *
 * There is one way to recover from anything: runner_reset() drops all that is under way and starts
 * a new epoch. The hub then delivers again every command that it has no reply to, and the sidecar's
 * journal sees to it that none of them runs twice.
 */
#pragma once

#include "http/client.h"
#include "ipc/hub_protocol.h"
#include "ipc/token.h"
#include "runner/config.h"
#include "runner/sidecar_socket.h"

/* The ids of the runner's own requests to the sidecar start so. A hub's never may. */
#define OWN_ID "own."

/* Sends one message to the hub at a time. */
struct runner_post {
    struct http_transfer *transfer; /* NULL while it is free */
    struct runner_state *runner;
    void *context;
    /* Called for a 200, or a refusal of just this message. Any other answer ends the epoch. */
    void (*answered)(void *context, int status, json_t *body);
};

struct runner_state {
    const struct runner_config *config;
    const struct workspace *workspace;
    struct event_base *base;
    struct http_client *http;
    char token[TOKEN_LENGTH + 1];
    bool must_join;         /* the hub does not know `token` */
    bool started_workspace; /* known only if the config has `drain` */
    int64_t keeper_pid;     /* of the workspace; 0 until its status has come */
    struct event *probe;    /* on the pipe that --check writes to */
    int probe_answers;      /* open while there is a `probe` */
    struct drain_state {
        struct event *timer; /* NULL unless it is draining */
        int64_t deadline_ms;
        bool asking; /* the sidecar has yet to say whether commands run */
    } drain;
    struct sidecar_socket
        *sidecar; /* for all that does not belong to a channel; NULL if it is lost */

    char instance[RANDOM_NAME_LENGTH + 1];
    int64_t epoch;
    bool connected;   /* the hub has answered this epoch's greeting */
    bool established; /* it was connected before, so "instance_replaced" is now fatal */
    int64_t poll_ms, timeout_ms, backoff_ms;
    struct event *retry, *report_timer;
    struct runner_post poll;
    struct error last_logged;
    struct error *fatal; /* filled in when the loop is broken for good */

    json_t *status;     /* the sidecar's, while a report is being made */
    json_t *report;     /* features and profiles */
    bool report_unsent; /* it has changed since the hub heard it */

    struct runner_command *commands; /* oldest first */
    int64_t dropped_ms; /* when one was last dropped for the hub to deliver again; 0 once it has */
    struct runner_post admission, results;
    struct runner_channel *channels;
    json_t *open_numbers; /* of the channels that the hub lists */
    struct upload_state {
        struct runner_command *command; /* NULL if none is under way */
        struct runner_post post;
        size_t item;
        int fd;
        int64_t offset;
    } upload;
};

/* Posts `body`, which it empties, to one of the runner's routes. A failure ends the epoch soon. */
void runner_post(struct runner_post *post, const char *route, struct buffer *body, bool binary);
/* The same for JSON, which it takes. */
void runner_post_json(struct runner_post *post, const char *route, json_t *message);

/* Ends the epoch, and arranges for the next. Every command, channel and post may be gone
 * afterwards. */
void runner_reset(struct runner_state *runner, const char *format, ...) printf_like(2, 3);
/* Starts an epoch with runner->report, after joining the hub if need be. */
void runner_greet(struct runner_state *runner);
/* Tells the hub that the runner is leaving, and waits a moment for that to get through. */
void runner_leave(struct runner_state *runner);

/* Asks the sidecar what it can do. The outcome goes to the hub, in a greeting if need be. */
void report_request(struct runner_state *runner);
/* Takes a reply with an OWN_ID. */
void report_take(struct runner_state *runner, json_t *reply);
