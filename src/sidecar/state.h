/* What the files of the sidecar's core share, and the families of operations do not need. */
#pragma once

#include <event2/buffer.h>

#include "ipc/grant.h"
#include "sidecar/run/job.h"

typedef void outcome_fn(void *context, const struct error *err);

/* waiters.c: callbacks that wait for one outcome. */
struct waiter;
/* On failure it calls `done` with the error. A NULL `done` is skipped. */
bool waiters_add(struct waiter **list, outcome_fn *done, void *context);
void waiters_finish(struct waiter **list, const struct error *err);
/* Writes PREFIX-RANDOM. */
void random_name(char name[NAME_LIMIT + 1], const char *prefix, int digits);

/* outlet.c: the writing side of a non-blocking socket. After an error it drops everything. */
struct outlet {
    int fd;
    struct evbuffer *queue;
    struct event *writable;
    void (*drained)(void *context); /* may be NULL */
    void *context;
};
must_check int outlet_open(struct outlet *outlet);
void outlet_send(struct outlet *outlet, const struct buffer *data);
void outlet_close(struct outlet *outlet);

/* sidecar_main.c calls these. */
must_check int server_start(struct error *err);
void server_stop_accepting(void);
void server_stop(void);
bool server_is_busy(void);
/* Tells those who wait to be accepted why the sidecar cannot start. */
void server_refuse(const struct error *err);
must_check int daemon_link_start(struct error *err);
/* Loads the policy, or takes over the one in force. */
must_check int reload_start(struct error *err);

/* lifetime.c */
extern struct lifetime {
    bool takeover; /* the daemon has had a sidecar before */
    bool stopping;
    bool lost_daemon;
} lifetime;
must_check int lifetime_start(bool may_idle, struct error *err);
/* Some work has ended: the time before an idle exit starts again. */
void lifetime_touch(void);
void lifetime_lose_daemon(void);
/* Whether it is stopping, or is about to because the daemon has died. */
bool lifetime_is_ending(void);

/* session.c */
must_check int sessions_load(struct error *err);
/* Stores and lists a copy of `settings`. */
struct session *session_create(const struct session *settings, struct error *err);
void session_forget(struct session *session);
size_t session_count(void);
must_check int session_save(const struct session *session, struct error *err);
/* Makes it and its runs known to the daemon, unless they are. */
must_check int session_ensure(struct session *session, struct error *err);
/* The first workspace path that it may use, or NULL. It lasts until the policy changes. */
const char *session_first_path(struct session *session);
uint64_t session_audit_limit(const struct session *session);
void session_note(struct session *session, const char *action, const char *detail);

/* session_close.c */
/* A job, run, hold or mount has ended: go on closing, or close a fresh session that is spent. */
void session_settle(struct session *session);
/* Whether it is fresh, and nothing but `run` (may be NULL) keeps it. */
bool session_is_spent(const struct session *session, const struct run *run);

/* view.c: a session's connections to the daemon. */
must_check int views_load(struct error *err);
/* The name of its view in that mount namespace, or NULL. */
const char *view_name(const struct session *session, uint64_t namespace);
/* Serves a mount that a client made: a view called `name`, or a bare mount if that is NULL. */
must_check int view_attach(struct session *session, const char *name, uint64_t namespace,
                           bool shared, int fd, struct error *err);
void view_detached(struct session *session, uint64_t connection);
/* Starts the time after which an unused session loses its views. */
void views_rest_later(struct session *session);
/* Cuts off every connection of a session that is closing. */
void views_drop(struct session *session);
size_t views_count_bare(const struct session *session);

/* run.c */
must_check int runs_load(struct error *err);
/* As run_create(), for one command. */
struct run *run_create_transient(struct session *session, struct error *err);
/* A job has ended. */
void run_settle(struct run *run);

/* job.c */
struct job {
    struct session *session;
    struct run *run;
    struct job_options options;
    json_t *command; /* {"argv", "id"}: the start of its line of history */
    int64_t began_ms;
    pid_t ancestors[2];
    json_t *denials; /* by their text, in the order of their first time */
    uint64_t more_denials;

    bool held;    /* by `sbxfs run`, which has checked the policy and may mount for itself */
    bool foreign; /* it is in another mount namespace */
    bool is_ready, holds_view, concluded;
    const char *stopped; /* why, once it was told to */
    struct plan plan;
    struct grant grant;
    char *view, *first_path;
    struct error *failure; /* the worker's */

    struct job *prev, *next;
};

/* Lists a job that is under way already. It has no plan. */
struct job *job_adopt(const struct job_options *options, int64_t began_ms, struct error *err);
/* `why` must be a literal. */
void job_stop(struct job *job, const char *why);
void jobs_stop(struct session *session, const struct run *only, const char *why);
/* The job that one of these processes belongs to, or NULL. */
struct job *job_by_lineage(const struct session *session, const int *lineage, size_t count);
void job_add_denial(struct job *job, const struct audit_record *record);
/* Unlists and frees it. job_finish() leaves that to the holder of a job that is `held`. */
void job_end(struct job *job);

/* As session_record(), for a record that is known to be one job's. */
void session_record_for(struct session *session, struct job *job,
                        const struct audit_record *record);

/* process.c: the parent of a process and when it started, which tells it from later ones. */
must_check int process_inspect(pid_t pid, pid_t *parent, uint64_t *started);
/* The process behind a pidfd; 0 if it has ended or lies outside this PID namespace. */
pid_t process_of(int pidfd);

/* session_operations.c */
/* session_open() with the request's `session`, `profile`, `allow` and `draft`. */
struct session *session_open_requested(const struct request *request, bool transient,
                                       struct error *err);
/* Ends the request with `result`, which it takes over, once the session (0: each) is in sync. */
void request_after_sync(struct request *request, uint64_t session, json_t *result);
