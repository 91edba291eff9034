/* Sessions: named, lasting views of the workspace. All of them are in memory and in the store. */
#pragma once

#include "sidecar/request.h"

/* See approval/questions.h. */
struct question_list {
    struct question *first;
    size_t count;
    const char **approved; /* room for `count`, so that listing them cannot fail */
    bool unsaved;          /* some counts are ahead of the store's */
};

struct session {
    uint64_t id; /* never used twice; names its folder and its rows */
    char name[NAME_LIMIT + 1];
    char profile[NAME_LIMIT + 1];
    char client[CLIENT_LIMIT + 1]; /* the hub's client that it belongs to; "" for the owner */
    json_t *allow;                 /* {PATH: "read" or "write"} if it was narrowed; else NULL */
    /* See flags.h. Each may be NULL. */
    json_t *saved_flags, *saved_rules;
    json_t *rules;        /* those in force: a running command's, else the saved ones */
    json_t *cached_parts; /* as in sandbox/views.h, or NULL; see cached.h */
    bool draft;
    bool transient; /* closed after its last run or mount if its draft is empty; column `fresh` */
    bool wants_pin; /* `pin` was asked for, and is not done yet; see pins.h */
    bool audit_reads;
    bool closing; /* stays set for those who still hold a reference once it is closed */
    int64_t created_ms;

    unsigned requests; /* in flight */
    struct job *jobs;  /* a utlist of the commands that are running */
    struct run *runs;  /* a utlist of the runs bound to it, through session_next */
    struct question_list questions;
    struct session_control *control; /* NULL while no control directory is in use */
    struct saving *saving; /* see checkpoint/saving.h; NULL while that has nothing to do */
    int64_t box_used_ms;
    struct session *box_prev, *box_next; /* among the running boxes; else box_prev is NULL */

    /* The rest is private. */
    unsigned references;
    unsigned view_users;     /* see session_acquire_views() */
    unsigned pending_mounts; /* between mount.begin and mount.attach */
    bool registered;         /* with the daemon */
    bool is_outdated;        /* there, since the daemon has not been told of a change */
    bool has_outdated_views; /* `cached_parts` has changed since they were mounted */
    struct view *views;
    struct event *idle_timer;
    struct waiter *mounting; /* for a view in this mount namespace */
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
    bool refuses_draft;          /* the request says "draft": false */
    bool transient;              /* a session that is made for `allow` or `draft` is `transient` */
    bool is_fresh;               /* it is made as if for `allow` or `draft` */
    const struct session *model; /* if set, a session that is made gets its saved flags */
    /* Without `name`: always make a new session, named PREFIX-RANDOM. For boxes. */
    const char *prefix;
    const char *folder; /* if set, a session that is made takes this over as its own */
};

/* Opens or makes a session by the rules of sbxfs(1), "Choosing the session". */
struct session *session_open(const struct caller *caller, const struct session_choice *choice,
                             struct error *err);
/* The existing session that session_open_requested() would give; or NULL. It checks nothing. */
const struct session *session_peek_requested(const struct request *request);
/* Makes a transient session in place of the one that such a request means. */
struct session *session_open_fresh(const struct request *request, struct error *err);
/* session_open() with the request's `session`, `profile`, `allow`, `draft` and `pin`. */
struct session *session_open_requested(const struct request *request, bool transient,
                                       struct error *err);

/* NULL, with session_not_ready, if the policy in force no longer has it. */
const struct policy_profile *session_profile(const struct session *session, struct error *err);
/* The session's verdicts under the policy in force. The caller frees it with judge_free(). */
struct judge *session_judge(const struct session *session, struct error *err);
/* Sends the daemon its current settings and approvals. */
must_check int session_register(struct session *session, struct error *err);
/* What another program needs to judge for it: see ipc/session_judge.h. */
json_t *session_identify(const struct session *session);
/* What .sbx/session holds: name, profile, draft, allowlist and limits. */
json_t *session_describe(const struct session *session);

/*
 * Queues a record for the audit log; it fills in the session, and the time and count if they are 0.
 * A LOG_DENIED with a `run` is also one of that run's denials.
 */
void session_record(struct session *session, const struct audit_record *record);
/* As session_record(), for a record that is known to be one job's. */
void session_record_for(struct session *session, struct job *job,
                        const struct audit_record *record);

must_check int sessions_load(struct error *err);
int sessions_schema_version(void); /* session/stored.c reads the table too */
/* Stores and lists a copy of `settings`. */
struct session *session_create(const struct session *settings, struct error *err);
void session_forget(struct session *session);
size_t session_count(void);
must_check int session_save(const struct session *session, struct error *err);
/* Makes it and its runs known to the daemon, unless they are. */
must_check int session_ensure_registered(struct session *session, struct error *err);
/* The first workspace path that it may use, or NULL. It lasts until the policy changes. */
const char *session_first_path(struct session *session);
uint64_t session_audit_limit(const struct session *session);
void session_note(struct session *session, const char *action, const char *detail);
