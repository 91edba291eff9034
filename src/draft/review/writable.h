/*
 * A hub's client changes in the source only what its session may change now. The rules may have
 * been tightened since the draft got a change, and the owner may have applied what the client would
 * undo. Any other requester may change everything.
 */
#pragma once

#include "draft/review/review.h"

#define WRITABLE_REFUSAL "the session may not change it now; the workspace's owner can"

/* Whether `path` in the host's `dir` may go from the mode `old` to `new`. 0 stands for no file. */
bool writable_allows(struct review *review, const char *dir, const char *path, mode_t old,
                     mode_t new);
bool writable_allows_branch(struct review *review, const struct repository *repository,
                            const char *name);
/* After review_resolve(): gives a conflict to each change that is not allowed. */
must_check int writable_mark_conflicts(struct review *review, struct error *err);
