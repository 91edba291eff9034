/*
 * The job of an `sbxfs run` is held by that process and by its sandbox, and lasts until both have
 * let go. Both are stored by process id and start time, so that a later sidecar can take it over.
 */
#pragma once

#include "sidecar/state.h"

enum party {
    CLIENT,
    SANDBOX,
    PARTIES,
};

struct hold {
    struct job *job;
    struct caller *caller;        /* the client's connection, while there is one */
    struct request *request;      /* run.begin or run.finish, while it is under way */
    struct event *alive[PARTIES]; /* on a pidfd. The client's is needed only without `caller`. */
    struct event *impatience;     /* a timer, once the job was told to stop */
    json_t *record;               /* what the store has */
    uint64_t namespace;
    bool finishing;
    struct hold *prev, *next;
};

/* Loads the runs, and takes over or ends what the last sidecar left. */
must_check int holds_start(struct error *err);
void holds_lose_caller(struct caller *caller);

struct hold *hold_new(void);
void hold_free(struct hold *hold);
/* The hold of the request's `run`. From now on the request's caller is its client. */
struct hold *hold_find(struct request *request, struct error *err);
/* Puts a party's process into `record`, which hold_save() stores. */
void hold_note_process(struct hold *hold, enum party party, pid_t pid);
void hold_save(const struct hold *hold);
/* The party holds the job until the process behind `pidfd`, which this takes over, has ended. */
void hold_watch(struct hold *hold, enum party party, int pidfd);
/* The `stop` of its job. */
void hold_stop(void *context, const char *why);

/* These may end the job and free the hold. The second lets go for all but a sandbox that lingers.
 */
void hold_settle(struct hold *hold);
void hold_conclude(struct hold *hold, bool lingers);
