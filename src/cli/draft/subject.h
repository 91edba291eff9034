/* The session that a command about drafts was given, and what those commands share. */
#pragma once

#include "base/command.h"
#include "draft/review/review.h"
#include "ipc/client.h"
#include "ipc/daemon_client.h"

struct subject {
    struct client *client; /* keeps the workspace running */
    struct daemon_client *daemon;
    int lock;
    char *const *paths;
    json_t *stored;      /* its item of session.list */
    struct judge *judge; /* NULL until the review asks for it */
    struct review review;
};

void subject_close(struct subject *subject);
#define SUBJECT(name) __attribute__((cleanup(subject_close))) struct subject name = {.lock = -1}

/* Finds the session and takes the lock. With `to_change`, the session cannot change its draft. */
must_check int subject_open(struct subject *subject, const struct arguments *args, bool to_change,
                            struct error *err);
/* Reads the draft afresh, as far as review_choose() or, for `diff` and `apply`, review_resolve().
 */
must_check int subject_read(struct subject *subject, bool for_discard, struct error *err);
/* Under the lock: finishes or undoes what a killed command left, if anything. */
must_check int subject_recover(const char *workspace, struct error *err);

/* These tell the user, on stderr. The first returns how many there are. */
size_t subject_report_conflicts(const struct subject *subject);
void subject_report_left_out(const struct subject *subject);

static inline const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}
