/* Jobs: the commands of `exec` and `sbxfs run`, from preparing a sandbox to reporting denials. */
#pragma once

#include "ipc/grant.h"
#include "policy/io.h"
#include "sandbox/symptom.h"
#include "sidecar/run/denials.h"
#include "sidecar/run/run.h"

/* A file request is a job too, but it is not in `history` and no checkpoint follows it. */
enum job_kind {
    JOB_COMMAND,
    JOB_FILE_ACCESS,
    JOB_FILE_REMOVAL, /* a checkpoint comes before it */
};

struct job_options {
    enum job_kind kind;
    struct session *session;
    struct run *run; /* bound to the session; NULL makes a transient one */
    json_t *argv;    /* for the audit log and `history`; borrowed */
    const char *id;  /* of the request, for `history`; may be NULL */
    /*
     * The host directory behind VIEW/runs/RUN/tmp, or NULL. If the run has one already, as when an
     * exec comes from inside it, that one stays: see plan->tmp.
     */
    const char *tmp;
    bool nested; /* asked for from inside the run: it is stopped when the run's other jobs end */
    enum io_request io;
    struct request *request; /* if set, it is told of the progress of a pin until `ready` */
    void *context;
    /*
     * Called once, never before job_begin() returns: with NULL when its `plan` is ready and every
     * change on the host shows in the session, or with an error, and then the job is gone.
     */
    void (*ready)(void *context, const struct error *err);
    /* After `ready`: end the command now, because of `why`, and then call job_finish() as usual. */
    void (*stop)(void *context, const char *why);
};

struct job {
    struct session *session;
    struct run *run;
    struct job_options options;
    json_t *command; /* {"argv", "id"}: the start of its line of history */
    int64_t began_ms;
    pid_t ancestors[2]; /* of all the command's processes: their denials are this job's */
    struct denials *denials;

    bool from_cli;   /* see cli_job.h; the CLI has checked the policy, and may mount for itself */
    bool foreign;    /* it is in another mount namespace */
    bool wants_pin;  /* as its session did when it began */
    bool follows_io; /* it has its session's `cached_parts`, which therefore stay while it lives */
    bool is_ready, finished;
    bool lingers;             /* it has finished, and left processes behind */
    struct request *finisher; /* if set, it is told of a long checkpoint until `done` */
    char *unsaved;            /* why no checkpoint was taken after it, or NULL */
    const char *stopped;      /* why, once it was told to */
    struct plan plan;
    struct grant grant;
    struct views views;
    char *first_path;
    char *io_notice;      /* for the owner: why it has other I/O than it asked for; or NULL */
    char *notice;         /* for the owner, about its draft; or NULL */
    struct error failure; /* the worker's */
    void (*done)(void *context, json_t *report); /* from job_finish() */
    void *done_context;

    struct job *prev, *next;
};

/* Whether it may still have processes. Those of an `sbxfs run` can outlive its command. */
static inline bool job_is_live(const struct job *job)
{
    return job->from_cli || !job->finished;
}

/* Applies a changed policy, refuses if it is bad or the audit log is full, mounts and syncs. */
struct job *job_begin(const struct job_options *options, struct error *err);
/* Whether `sbxfs run` has a command in it. */
bool run_has_cli_job(const struct run *run);
/* Records a denial that did not come from the daemon. */
void job_deny(struct job *job, const struct sandbox_denial *denial);
/* Records that the proxy admitted a HOST:PORT, if the session's reads are audited. */
void job_connected(struct job *job, const char *target);
/* Records a LAUNCH_REQUESTED. */
void job_requested(struct job *job, const char *path, const char *detail);

/*
 * Records how it ended ("exited", "signaled", "timeout", "aborted", "output_limit", "failed") and
 * frees the job. `done`, which may be NULL or be called before this returns, gets (borrowed)
 * denials_describe() with "checkpoint_error" if there was one, or NULL when out of memory.
 */
void job_finish(struct job *job, int exit_code, const char *reason,
                void (*done)(void *context, json_t *report), void *context);

/* Lists a job that is under way already. It has no plan. */
struct job *job_adopt(const struct job_options *options, int64_t began_ms, struct error *err);
/* `why` must be a literal. */
void job_stop(struct job *job, const char *why);
/* The error code for a request whose job was stopped. */
const char *job_stop_code(const struct job *job);
void jobs_stop(struct session *session, const struct run *only, const char *why);
/* The job that one of these processes belongs to, or NULL. */
struct job *job_by_ancestors(const struct session *session, const int *pids, size_t count);
/* Unlists and frees it. job_finish() does that too, unless the job is `from_cli`. */
void job_end(struct job *job);
