/*
 * The audit log: a database of its own, which a thread of its own writes in batches. Any thread may
 * call. Adding a record never waits for the disk; the calls that read or flush do.
 */
#pragma once

#include "base/error.h"

/* These numbers are stored. */
enum log_kind {
    LOG_CHANGE = 0,
    LOG_READ = 1,
    LOG_DENIED = 2,
    LOG_ASKED = 3,   /* denied by an `ask` rule */
    LOG_HIDDEN = 4,  /* denied on a hidden path: for the owner's eyes only */
    LOG_DROPPED = 5, /* `count` records were lost */
    LOG_COMMAND = 6, /* a command began; `detail` is JSON */
    LOG_EXIT = 7,    /* a command ended; `detail` is its line of `history` */
    LOG_NOTE = 8,    /* anything else: a session opened or closed, an approval, an export */
};
#define LOG_BIT(kind) (1u << (kind))
#define LOG_REFUSALS (LOG_BIT(LOG_DENIED) | LOG_BIT(LOG_ASKED) | LOG_BIT(LOG_HIDDEN))

/* Strings are any bytes. NULL is stored as "", and is never read back. */
struct audit_record {
    uint64_t id; /* set when read; grows with time */
    uint64_t session;
    const char *session_name;
    const char *run;
    enum log_kind kind;
    int64_t time_ms;
    uint64_t count;
    int pid;
    const char *action; /* "read", "write", "rename", "connect", "exec", ... */
    const char *path;
    const char *detail; /* a denial's reason, or a rename's or link's new path */
    const char *hint;   /* what to do about a denial */
    bool passes_limit;  /* not stored; for what the owner did, which no session may crowd out */
};

struct audit;

struct audit *audit_open(const char *path, struct error *err);
void audit_close(struct audit *audit); /* writes what is queued; accepts NULL */

/*
 * Copies the record into the queue. A recent equal record is counted up instead. Once the session's
 * records and its journal take `limit` bytes, further ones are only counted, as LOG_DROPPED.
 */
void audit_add(struct audit *audit, const struct audit_record *record, uint64_t limit);
/*
 * Fails, saying what to do, if the session is at `limit` or records cannot be written. If the last
 * write failed, it first tries again.
 */
must_check int audit_check(struct audit *audit, uint64_t session, const char *name, uint64_t limit,
                           struct error *err);
/* Sets the bytes that the session's journal takes of its limit. They are not stored. */
void audit_charge(struct audit *audit, uint64_t session, uint64_t bytes);
/* The bytes that the session's records take, without its journal. */
uint64_t audit_bytes(struct audit *audit, uint64_t session);
/* Fills `err` for the session `name` that is at `limit`, of which its journal takes `charged`. */
void audit_explain_full(const char *name, uint64_t limit, uint64_t charged, struct error *err);
must_check int audit_flush(struct audit *audit, struct error *err);

/* Members that are 0 or NULL select everything. */
struct audit_filter {
    uint64_t session;
    const char *session_name; /* also selects closed sessions of that name */
    const char *run;
    unsigned kinds; /* LOG_BIT()s */
    int64_t since_ms;
    uint64_t after; /* an id */
    uint64_t limit;
    bool latest; /* the last `limit` records rather than the first */
};

/* Flushes, then calls `each` in order until it returns other than 0, and returns that. */
must_check int audit_each(struct audit *audit, const struct audit_filter *filter,
                          int (*each)(void *context, const struct audit_record *record),
                          void *context, struct error *err);
/* Deletes the records of the sessions called `name`. */
must_check int audit_clear(struct audit *audit, const char *name, struct error *err);
/* Notes that a session has ended. Its records are kept for thirty days. */
must_check int audit_retire(struct audit *audit, uint64_t session, struct error *err);
