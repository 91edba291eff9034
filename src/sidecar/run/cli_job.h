/*
 * The job of an `sbxfs run` is held by that process and by its sandbox, and lasts until both have
 * let go. Both are stored by process id and start time, so that a later sidecar can take it over.
 */
#pragma once

#include "sidecar/run/job.h"

enum cli_process {
    PROCESS_CLI,
    PROCESS_SANDBOX,
    PROCESS_COUNT,
};

struct cli_job {
    struct job *job;
    struct caller *caller;   /* the client's connection, while there is one */
    struct request *request; /* run.begin or run.finish, while it is under way */
    struct event
        *alive[PROCESS_COUNT]; /* on a pidfd. The client's is needed only without `caller`. */
    struct event *stop_timer;  /* a timer, once the job was told to stop */
    json_t *record;            /* what the store has */
    uint64_t namespace;
    bool finishing;
    struct cli_job *prev, *next;
};

/* Loads the runs, and takes over or ends what the last sidecar left. */
must_check int cli_jobs_start(struct error *err);
void cli_jobs_caller_closed(struct caller *caller);

struct cli_job *cli_job_new(void);
void cli_job_free(struct cli_job *cli);
/* The hold of the request's `run`. From now on the request's caller is its client. */
struct cli_job *cli_job_find(struct request *request, struct error *err);
/* Puts a party's process into `record`, which cli_job_save() stores. */
void cli_job_note_process(struct cli_job *cli, enum cli_process process, pid_t pid);
void cli_job_save(const struct cli_job *cli);
/* The party holds the job until the process behind `pidfd`, which this takes over, has ended. */
void cli_job_watch(struct cli_job *cli, enum cli_process process, int pidfd);
/* The `stop` of its job. */
void cli_job_stop(void *context, const char *why);

/* These may end the job and free the hold. The second lets go for all but a sandbox that lingers.
 */
void cli_job_end_if_unused(struct cli_job *cli);
void cli_job_finished(struct cli_job *cli, bool lingers);
