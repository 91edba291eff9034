/*
 * Runs: pieces of work, each with its own inbox and outbox once it is bound to a session. All of
 * them are in memory and in the store. A command that runs in one is a job (job.h).
 */
#pragma once

#include "sandbox/spec.h"
#include "sidecar/session/session.h"

struct run {
    uint64_t id;                   /* never used twice */
    char name[NAME_LIMIT + 1];     /* unique among its client's runs, and in its session */
    char client[CLIENT_LIMIT + 1]; /* as for a session */
    struct session *session;       /* NULL until it is bound */
    bool transient;                /* made for one command, and closed when its last job ends */
    bool from_cli; /* made by `sbxfs run`, which may have given it more than its session has */
    bool closing;
    unsigned jobs;
    /* Those of `sbxfs run`, as in sandbox/credentials.h. Set once; the values are never stored. */
    struct launch_list credentials;

    /* The rest is private. */
    unsigned references;
    json_t *grant; /* the --read, --write and --net of `sbxfs run`, and its temporary directory */
    struct waiter *waiters;
    bool removing, forgotten;
    struct run *session_prev, *session_next;
    char key[CLIENT_LIMIT + NAME_LIMIT + 2];
    UT_hash_handle hh;
};

/* A reference keeps the memory, not the run: check `closing` after any wait. */
struct run *run_ref(struct run *run);
void run_unref(struct run *run); /* accepts NULL */

/* Without any check of who asks. These may return one that is closing. */
struct run *run_by_id(uint64_t id);
struct run *run_in_session(const struct session *session, const char *name);
struct run *run_next(const struct run *run);

/*
 * The run `name` if the caller may use it; for a session, NULL means the run that it calls from.
 * A session that calls from inside a run reaches only that one, and a run of `sbxfs run` is reached
 * only from inside or by the owner. Fails with run_not_found, or as
 * session_for() does for the run's session.
 */
struct run *run_for(const struct caller *caller, const char *name, struct error *err);

/* A new, unbound run of the caller's; NULL `name` makes one up. -EEXIST if it has one so named. */
struct run *run_create(const struct caller *caller, const char *name, struct error *err);
/*
 * Binds it, and tells the daemon, which makes "runs/NAME/inbox" and "runs/NAME/outbox" in the
 * session's folder. Again to the same session is no error; to another is binding_conflict.
 */
must_check int run_bind(struct run *run, struct session *session, struct error *err);
/* Sends the daemon its current grant and limits. */
must_check int run_register(struct run *run, struct error *err);
/*
 * Stops its jobs, calls the run_closed hooks and removes its folder. `done` is as for
 * session_close().
 */
void run_close(struct run *run, void (*done)(void *context, const struct error *err),
               void *context);

/* The limits of a profile, with the defaults in place of those of boxes and the audit log. */
struct policy_limits run_limits(const struct policy_profile *profile);

must_check int runs_load(struct error *err);
/* As run_create(), for one command. */
struct run *run_create_transient(struct session *session, struct error *err);
/* Call it when a job has ended. A transient or closing run is removed after its last job. */
void run_remove_if_unused(struct run *run);
