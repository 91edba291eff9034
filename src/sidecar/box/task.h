/*
 * Work on a run's store. The tasks of one run take turns, in the order in which they came, and each
 * does its slow steps on a worker.
 */
#pragma once

#include "sidecar/box/run_store.h"
#include "sidecar/run/run.h"

struct box_task;

struct box_task_kind {
    size_t size; /* of the struct whose first member is the task */
    /* Its turn has come. Every path from here leads to one box_task_end(). */
    void (*begin)(struct box_task *task);
    int (*work)(struct box_task *task); /* these two are for box_task_work() */
    void (*then)(struct box_task *task);
    void (*abort)(struct box_task *task); /* the run has closed during its turn; may be NULL */
    void (*clear)(struct box_task *task); /* frees what the outer struct holds; may be NULL */
    bool after_close;                     /* it begins even if the run has closed */
};

struct box_task {
    const struct box_task_kind *kind;
    struct request *request; /* or NULL */
    struct run *run;         /* or NULL, with `after_close` */
    uint64_t run_id;
    json_t *body; /* the request's, which a worker may read */
    struct run_store *store;
    struct box_quota quota;

    int status; /* a negative errno value, with `refusal` filled, fails the request */
    struct refusal refusal;
    json_t *result; /* or, if the request fails after it had an effect, its details */
    json_t *notes;

    struct box_task *prev, *next;
};

/* Zeroed beyond the task itself. NULL with `err` filled. */
void *box_task_new(const struct box_task_kind *kind, struct request *request, struct run *run,
                   struct error *err);
/* Frees a task that was not queued, and returns the value of `err` for its handler to return. */
int box_task_discard(struct box_task *task, const struct error *err);
/* From here on the task answers its request. */
void box_task_submit(struct box_task *task);
/* Calls `work` on a worker, with `store` open, and sets `status`. Then calls `then` on the loop. */
void box_task_work(struct box_task *task);
/* Answers the request, frees the task and lets the next begin. */
void box_task_end(struct box_task *task);
/* Adds a line to the session's audit log when the task ends. A worker may call. */
void box_task_note(struct box_task *task, const char *action, const char *path, const char *detail);

/*
 * For a run that is about to be removed: keeps what `sbxfs run --out` has not delivered (see
 * box/undelivered.h). It calls `then` afterwards, perhaps before it returns.
 */
void box_tasks_keep_results(struct run *run, void (*then)(struct run *run));

/* They remove the stores of runs that have closed. */
void box_tasks_start(void);
void box_tasks_run_closed(struct run *run);
bool box_tasks_busy(void);
