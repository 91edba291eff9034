/*
 * What the commands about drafts share with the requests. `policy` and `operands` are as for
 * draft_session_open(). Each action sets *object to what --json prints, also after a conflict, or
 * prints text if `object` is NULL. The caller releases *object.
 */
#pragma once

#include "draft/review/draft_session.h"

struct diff_options {
    const char *checkpoint, *against;
    bool with_patch, with_stat; /* text with neither is a list of names */
};

struct apply_options {
    const char *branch, *from, *digest;
    bool is_dry_run, with_markers;
};

must_check int diff_action(const char *policy, char *const *operands,
                           const struct diff_options *options, json_t **object, struct error *err);
must_check int apply_action(const char *policy, char *const *operands,
                            const struct apply_options *options, json_t **object,
                            struct error *err);
must_check int discard_action(const char *policy, char *const *operands, const char *digest,
                              json_t **object, struct error *err);
must_check int update_action(const char *policy, char *const *operands, const char *digest,
                             json_t **object, struct error *err);
must_check int undo_action(const char *policy, const char *into, bool forgets, json_t **object,
                           struct error *err);

/* The part of apply_action() for a branch. After a failure, *object has those that were made. */
must_check int apply_commits(struct draft_session *session, const struct apply_options *options,
                             json_t **object, struct error *err);
/* `diff` needs room only for the lock's file. It must not hold a loan while its pager is open. */
void diff_make_room(const struct workspace *workspace);
/* For a command: prints `object` unless it is NULL, reports a failure, and returns the exit code.
 */
int action_finish(int result, const json_t *object, const struct error *err);
