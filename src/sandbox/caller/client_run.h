/* What `sbxfs run` needs from the sidecar: a prepared run, and afterwards its denials. */
#pragma once

#include "ipc/client.h"
#include "ipc/grant.h"
#include "policy/io.h"
#include "sandbox/symptom.h"

struct client_run_options {
    const char *session;         /* -s, or NULL */
    const char *profile;         /* --profile, or NULL */
    struct policy_strings allow; /* each --allow, as typed: PATH[=read|write] */
    bool draft, pin;
    bool learn;
    enum io_request io;
    /* See sidecar/session/flags.h. */
    json_t *defaults; /* the flags that the rest takes in, besides the caller's own */
    json_t *rules;    /* or NULL */
    json_t *save;     /* the flags for --save, or NULL */
    /* If set, it is called while a long pin copies files. */
    void (*progress)(uint64_t done, uint64_t total);
    void (*checkpoint_progress)(uint64_t waited_ms); /* the same for one after the command */
    struct grant grant; /* --read, --write, --net and the temporary directory */
    char *const *argv;  /* for the audit log and `history` */
};

struct client_run;

/*
 * Chooses the session, opens a run in it and has its mount ready in this mount namespace. If the
 * run has other default flags than `options` took in, it only sets *defaults, which the caller
 * releases, and returns NULL.
 */
struct client_run *client_run_begin(struct client *client, const struct client_run_options *options,
                                    json_t **defaults, struct error *err);
/* It lasts as long as the run. */
const struct plan *client_run_plan(const struct client_run *run);
/* A line about the session's draft that the owner should read, or NULL. */
const char *client_run_notice(const struct client_run *run);
/* A line that says why the command does not get the I/O that it asked for, or NULL. */
const char *client_run_io_notice(const struct client_run *run);
/*
 * `pidfd`, which stays the caller's, is the sandbox's supervisor. The sidecar sends it SIGTERM for
 * `close`, `stop` and the like, and keeps the run open while it lives, even if this process dies.
 */
void client_run_started(struct client_run *run, int pidfd);
/*
 * Records a refusal that did not come from the daemon. Without a `reason`, the proxy admitted
 * `target`, which is recorded if the session's reads are audited.
 */
void client_run_record(struct client_run *run, const struct sandbox_denial *denial);
/* Records a LAUNCH_REQUESTED. */
void client_run_record_request(struct client_run *run, const char *path, const char *detail);
/* Tells the sidecar the `credentials` of the command's spec, before the command starts. */
must_check int client_run_share_credentials(struct client_run *run, const struct launch_list *list,
                                            struct error *err);

/*
 * Records the end, reconnecting if the sidecar was restarted. `reason` is "exited", "signaled",
 * "timeout" or "failed". With `lingers` (--keep-children) the run stays open until the pidfd's
 * process ends. The result, or NULL, is the caller's:
 *     {"denials","more_denials","denial_summary","stopped","draft"}
 * `stopped` is why the sidecar killed the sandbox, or null. `draft`, if it is there, names a fresh
 * session that stays because its draft is not empty.
 */
json_t *client_run_finish(struct client_run *run, int exit_code, const char *reason, bool lingers,
                          struct error *err);
void client_run_free(struct client_run *run); /* accepts NULL */
