/* The session that a command about drafts was given, and what those commands share. */
#pragma once

#include "draft/review/review.h"
#include "ipc/client.h"
#include "ipc/daemon_client.h"

struct journal;

struct draft_session {
    struct client *client;          /* keeps the workspace running */
    const struct workspace *peeked; /* in its place, after draft_session_peek() */
    struct daemon_client *daemon;
    int lock;
    char *const *paths;
    json_t *stored;      /* its item of session.list */
    struct judge *judge; /* NULL until the review asks for it */
    struct review review;
    struct sha256_digest *digest; /* if set, each draft_session_read() that resolves fills it */
    bool has_checked;
    struct buffer checked; /* then the changes that digest_check() has passed */
    /* If set, the last step of each draft_session_read() that resolves. */
    int (*after_read)(struct draft_session *session, struct error *err);
    void *context; /* for that */
    /* For daemon_thaw_changed(), if the command knows all that it has changed; else empty. */
    struct buffer changed;
};

void draft_session_close(struct draft_session *session);
#define DRAFT_SESSION(name) AUTO(draft_session_close) struct draft_session name = {.lock = -1}

/*
 * `operands` are the session's name and then paths. A request has no `policy`. It takes the lock.
 * With `to_change`, the session's programs cannot change the draft until draft_session_close().
 */
must_check int draft_session_open(struct draft_session *session, const char *policy,
                                  char *const *operands, bool to_change, struct error *err);
/* For reading a second session while `first` is open. It takes no lock of its own. */
must_check int draft_session_open_beside(struct draft_session *session,
                                         const struct draft_session *first, const char *name,
                                         struct error *err);
/*
 * In place of those, for a glance at the whole draft: it starts nothing and takes no lock, so an
 * `apply` may be under way. `stored` is an item of session.list. `workspace` is borrowed.
 */
void draft_session_peek(struct draft_session *session, const struct workspace *workspace,
                        json_t *stored);
/* Its two halves, for a command that learns of the session only under the lock. */
must_check int draft_session_lock(struct draft_session *session, const char *policy,
                                  struct error *err);
must_check int draft_session_select(struct draft_session *session, char *const *operands,
                                    bool to_change, struct error *err);
/*
 * Finishes or rolls back a transaction that has come to `result`, and returns the outcome. If it
 * `began` in the audit log, that gets its end.
 */
must_check int draft_session_end(struct draft_session *session, struct journal *journal,
                                 const char *action, bool began, int result, struct error *err);
/* Reads the draft afresh, up to review_choose() or, for `diff` and `apply`, review_resolve(). */
must_check int draft_session_read(struct draft_session *session, bool for_discard,
                                  struct error *err);
/* Under the lock: finishes or undoes what a killed command left, if anything. */
must_check int draft_session_recover(const char *workspace, struct error *err);

/* These tell the user, on stderr. The first returns how many there are. */
size_t draft_session_report_conflicts(const struct draft_session *session);
void draft_session_report_markers(const struct draft_session *session);
void draft_session_report_left_out(const struct draft_session *session);

static inline const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}
