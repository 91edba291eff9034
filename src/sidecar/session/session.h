/* Sessions: named, lasting views of the workspace. All of them are in memory and in the store. */
#pragma once

#include "sidecar/request.h"

struct session {
    uint64_t id; /* never used twice; names its folder and its rows */
    char name[NAME_LIMIT + 1];
    char profile[NAME_LIMIT + 1];
    char client[CLIENT_LIMIT + 1]; /* the hub's client that it belongs to; "" for the owner */
    json_t *allow;                 /* {PATH: "read" or "write"} if it was narrowed; else NULL */
    bool draft;
    bool fresh; /* closed when its last run or mount ends, unless its draft holds something */
    bool audit_reads;
    bool closing; /* stays set for those who still hold a reference once it is closed */
    int64_t created_ms;
    int64_t used_ms; /* when a job last began or ended; on the wall clock, and not stored */

    unsigned requests; /* in flight */
    struct job *jobs;  /* a utlist of the commands that are running */
    struct run *runs;  /* a utlist of the runs bound to it, through session_next */

    /* The rest is private. */
    unsigned references;
    unsigned holds;
    unsigned pins; /* mounts that were promised and are not attached yet */
    bool announced;
    struct view *views;
    struct event *rest_timer;
    struct waiter *mounting; /* for its view in this mount namespace */
    bool is_mounting;
    struct closing *close;
    char *first_path;
    bool knows_first_path;
    UT_hash_handle hh, by_id;
};

/* A reference keeps the memory, not the session: check `closing` after any wait. */
struct session *session_ref(struct session *session);
void session_unref(struct session *session); /* accepts NULL */

/* Without any check of who asks. These may return one that is closing. */
struct session *session_by_id(uint64_t id);
struct session *session_by_name(const char *name);
/* Each in turn, oldest first: session_next(NULL) is the first. */
struct session *session_next(const struct session *session);

/*
 * The session `name` if the caller may use it now; for a session, NULL means itself. Fails with
 * session_not_found, session_forbidden, session_not_ready or profile_forbidden.
 */
struct session *session_for(const struct caller *caller, const char *name, struct error *err);

struct session_choice {
    const char *name;    /* NULL: the one named like the profile, unless one of the below is set */
    const char *profile; /* NULL: the one named like the session, else "default" */
    json_t *allow;       /* ["PATH[=read|write]"] or {PATH: ACCESS}; NULL if not narrowed */
    bool draft;
    bool transient; /* a session that is made for `allow` or `draft` is `fresh` */
    /* Without `name`: always make a new session, named PREFIX-RANDOM. For boxes. */
    const char *prefix;
};

/* Opens or makes a session by the rules of sbxfs(1), "Choosing the session". */
struct session *session_open(const struct caller *caller, const struct session_choice *choice,
                             struct error *err);
/* NULL, with session_not_ready, if the policy in force no longer has it. */
const struct policy_profile *session_profile(const struct session *session, struct error *err);
/* The session's verdicts under the policy in force. The caller frees it with judge_free(). */
struct judge *session_judge(const struct session *session, struct error *err);
/* Tells the daemon about it again, through the families' describe_session. */
must_check int session_announce(struct session *session, struct error *err);
/* What .sbx/session holds: name, profile, draft, allowlist and limits. */
json_t *session_describe(const struct session *session);

/* Stops its jobs. */
void session_interrupt(struct session *session);
/*
 * Stops its jobs, closes its runs, cuts off its mounts and removes all that it stores. Without
 * `force`, a draft that holds something makes it fail. `done` may be NULL, and may be called before
 * this returns; its `err` is NULL on success.
 */
void session_close(struct session *session, bool force,
                   void (*done)(void *context, const struct error *err), void *context);
/*
 * Gives `done` the directory where the session's DAEMON_VIEW_SANDBOX is mounted, or an error;
 * perhaps before this returns. Only a worker may touch it. After success, call session_release()
 * once.
 */
void session_hold(struct session *session,
                  void (*done)(void *context, const char *view, const struct error *err),
                  void *context);
void session_release(struct session *session);
/* Unless a job is running, drops its sandboxes' mount now. Otherwise idleness does that. */
void session_rest(struct session *session);
/* Whether a sandbox's mount or a bare mount of it exists. */
bool session_is_mounted(const struct session *session);

/*
 * Queues a record for the audit log; it fills in the session, and the time and count if they are 0.
 * A LOG_DENIED with a `run` is also one of that run's denials.
 */
void session_record(struct session *session, const struct audit_record *record);

enum session_file {
    SESSION_HISTORY, /* JSON lines */
    SESSION_DENIALS, /* text lines, without hidden paths */
};

/*
 * Gives `done`, never before this returns, the latest content of a control file, with everything
 * in it that happened before the call. It may take over the buffer, which is NULL on failure.
 */
must_check int session_read(struct session *session, enum session_file file,
                            void (*done)(void *context, struct buffer *content), void *context);
