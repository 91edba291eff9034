/*
 * What is known of a background command: its name, who started it, its latest output and its end.
 * This outlasts the exec for a while, and is only in memory.
 */
#pragma once

#include "sidecar/exec/output.h"
#include "sidecar/run/run.h"

enum {
    BACKGROUND_TIMEOUT_SECONDS = 24 * 3600,
    BACKGROUND_OUTPUT_BYTES = 1 << 20,
};

struct background {
    char name[NAME_LIMIT + 1];
    struct exec *exec; /* NULL once it has ended */

    /* The rest is private. */
    struct session *session;
    enum caller_kind caller_kind;
    char client[CLIENT_LIMIT + 1];
    char caller_run[NAME_LIMIT + 1]; /* with `session`, it names the control directory */
    bool lost_control_dir;           /* a later run of that name is another caller */
    char id[NAME_LIMIT + 1], client_id[NAME_LIMIT + 1];
    struct output_window output;
    json_t *end; /* the result of exec.wait */
    struct event *expiry;
    struct background_wait *waits;
    struct background *prev, *next;
};

/* For an exec that has passed its checks, and still has its request. NULL is ENOMEM. */
struct background *background_new(struct exec *exec);
must_check int background_add_output(struct background *background, const char *data,
                                     size_t length);
/* These two part it from its exec. `result`, which is taken over, tells how the command ended. */
void background_end(struct background *background, json_t *result);
/* For a command that never started. The requests that wait for it fail with `cause`. */
void background_discard(struct background *background, const struct error *cause);

/* The caller's command that the field `exec` names. -ENOENT in `err` if there is none. */
struct background *background_find(const struct request *request, struct error *err);

/* The handlers of exec.output and exec.wait. */
int background_handle_output(struct request *request, struct error *err);
int background_handle_wait(struct request *request, struct error *err);

/* For the group's hooks. */
void backgrounds_run_closed(struct run *run);
void backgrounds_session_closed(struct session *session);
void backgrounds_stop(void);
