/*
 * Work on a run's shelf. The tasks of one run take turns, in the order in which they came, and each
 * does its slow steps on a worker.
 */
#pragma once

#include "sidecar/box/run_store.h"
#include "sidecar/run/run.h"

struct task;

struct task_kind {
    size_t size; /* of the struct whose first member is the task */
    /* Its turn has come. Every path from here leads to one task_end(). */
    void (*begin)(struct task *task);
    void (*abort)(struct task *task); /* the run has closed during its turn; may be NULL */
    void (*clear)(struct task *task); /* frees what the outer struct holds; may be NULL */
    bool after_close;                 /* it begins even if the run has closed */
};

struct task {
    const struct task_kind *kind;
    struct request *request; /* or NULL */
    struct run *run;         /* or NULL, with `after_close` */
    uint64_t run_id;
    json_t *body; /* the request's, which a worker may read */
    struct shelf *shelf;

    int status; /* a negative errno value, with `refusal` filled, fails the request */
    struct refusal refusal;
    json_t *result; /* or, if the request fails after it had an effect, its details */
    json_t *notes;

    int (*work)(struct task *task);
    void (*then)(struct task *task);
    struct task *prev, *next;
};

/* Zeroed beyond the task itself. NULL with `err` filled. */
void *task_new(const struct task_kind *kind, struct request *request, struct run *run,
               struct error *err);
/* Frees a task that was not queued, and returns the value of `err` for its handler to return. */
int task_discard(struct task *task, const struct error *err);
/* From here on the task answers its request. */
void task_queue(struct task *task);
/* Calls `work` on a worker, with `shelf` open, and sets `status`. Then calls `then` on the loop. */
void task_work(struct task *task, int (*work)(struct task *task), void (*then)(struct task *task));
/* Answers the request, frees the task and lets the next begin. */
void task_end(struct task *task);
/* Adds a line to the session's audit log when the task ends. A worker may call. */
void task_note(struct task *task, const char *action, const char *path, const char *detail);

/*
 * For a run that is about to be removed: keeps what `sbxfs run --out` has not delivered (see
 * box/undelivered.h). It calls `then` afterwards, perhaps before it returns.
 */
void tasks_keep_results(struct run *run, void (*then)(struct run *run));

/* For the family's hooks. They remove the shelves of runs that have closed. */
void tasks_start(void);
void tasks_run_closed(struct run *run);
bool tasks_busy(void);
