/*
 * The sidecar process: one event loop, and the groups of operations that share it. Unless a
 * function says otherwise, everything in src/sidecar runs on that loop's thread and must not block.
 */
#pragma once

#include <event2/event.h>

#include "base/json.h"
#include "ipc/daemon_client.h"
#include "ipc/event_stream.h"
#include "ipc/workspace.h"
#include "store/store.h"

struct caller;
struct operation;
struct request;
struct run;
struct session;

/* There is one to a process. */
extern struct sidecar {
    struct workspace workspace;
    struct event_base *loop;
    struct policy *policy; /* in force; take a reference to keep it past a turn of the loop */
    struct store *store;
    struct audit *audit;
    /*
     * For admin calls that return at once. daemon_sync() and daemon_reload() need worker_daemon().
     */
    struct daemon_client *daemon;
} sidecar;

/* A group of operations and its hooks. Any member may be NULL. sidecar.c lists the groups. */
struct op_group {
    const struct operation *operations; /* ends with a row without a name */
    const char *const *features;        /* for `status`; ends with NULL */

    /* Sessions and runs are loaded and the daemon knows them; no request has been read yet. */
    int (*start)(struct error *err);
    /* Before an orderly exit, once callers are gone and workers have finished. */
    void (*stop)(void);

    /* The caller is about to be freed. Its pending requests have been told already. */
    void (*caller_closed)(struct caller *caller);
    /* session.interrupt, or the start of a close. Its jobs have been told already. */
    void (*session_interrupted)(struct session *session);
    /* Its jobs and runs have ended, and its folder is about to go: delete rows that name it. */
    void (*session_closed)(struct session *session);
    /* Its jobs have ended, and its folder is about to go: delete rows that name it. */
    void (*run_closed)(struct run *run);
    void (*policy_reloaded)(void);

    /* Each record as it is queued for the audit log, questions (LOG_ASKED) included. */
    void (*recorded)(struct session *session, const struct audit_record *record);
};

extern const struct op_group *const op_groups[]; /* ends with NULL */

#define OP_GROUPS_NOTIFY(hook, ...)                                                                \
    do {                                                                                           \
        for (const struct op_group *const *each_ = op_groups; *each_; each_++)                     \
            if ((*each_)->hook)                                                                    \
                (*each_)->hook(__VA_ARGS__);                                                       \
    } while (0)

/* store_run() on sidecar.store, for a change whose failure can only be logged. */
#define STORE_OR_REPORT(...)                                                                       \
    do {                                                                                           \
        struct error failure_;                                                                     \
        if (store_run(sidecar.store, &failure_, __VA_ARGS__) < 0)                                  \
            report("%s", failure_.message);                                                        \
    } while (0)

/* Fills `err`, and returns -ENOMEM. */
int out_of_memory(struct error *err);
/* Writes PREFIX-RANDOM. */
void random_name(char name[NAME_LIMIT + 1], const char *prefix, int digits);
