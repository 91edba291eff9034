/*
 * The job of an `sbxfs run`, whose sandbox the CLI starts itself. It lasts until both the CLI and
 * the sandbox are done with it. Both are stored by process id and start time, so that a later
 * sidecar can take it over.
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
    struct caller *caller;   /* the CLI's socket, while there is one */
    struct request *request; /* run.begin or run.finish, while it is under way */
    /* Each waits on a pidfd. The CLI's is needed only without `caller`. */
    struct event *alive[PROCESS_COUNT];
    struct event *stop_timer; /* set once the job was told to stop */
    json_t *record;           /* stored in the column runs.held */
    uint64_t namespace;
    bool made_session; /* its -s named one that did not exist */
    bool finishing;
    struct cli_job *prev, *next;
};

/* Loads the runs, and takes over or ends what the last sidecar left. */
must_check int cli_jobs_start(struct error *err);
void cli_jobs_caller_closed(struct caller *caller);

struct cli_job *cli_job_new(void);
void cli_job_free(struct cli_job *cli);
/* Finds it by the request's `run`. From now on the request's caller counts as its CLI. */
struct cli_job *cli_job_find(struct request *request, struct error *err);
/* Puts the process's id and start time into `record`, which cli_job_save() stores. */
void cli_job_note_process(struct cli_job *cli, enum cli_process process, pid_t pid);
void cli_job_save(const struct cli_job *cli);
/* Keeps the job until the process behind `pidfd`, which this takes over, has ended. */
void cli_job_watch(struct cli_job *cli, enum cli_process process, int pidfd);
/* The `stop` of its job. */
void cli_job_stop(void *context, const char *why);

/* Ends the job and frees `cli`, unless a request, the CLI or the sandbox still needs them. */
void cli_job_end_if_unused(struct cli_job *cli);
/* After run.finish. It frees `cli`, unless the sandbox `lingers` with the command's children. */
void cli_job_finished(struct cli_job *cli, bool lingers);
