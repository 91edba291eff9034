/* What other commands need to know about drafts, cheaply. */
#pragma once

#include "base/error.h"

/* In a workspace's folder: the record of an `apply` or `discard` that is under way, and its lock.
 */
#define DRAFT_JOURNAL "review.journal"
#define DRAFT_LOCK "review.lock"
/* Set for sbxfs-review, which recovers by itself. */
#define DRAFT_REVIEW_PROGRAM "sbxfs-review"

/*
 * 1 if nothing would be lost with the draft, 0 if something would. `dir` is one mount's layer or
 * the session's "draft" folder, and may be missing. Any thread may call.
 */
must_check int draft_is_empty(const char *dir, struct error *err);

/*
 * Finishes or undoes an `apply` or `discard` that was killed, and waits for one that is running.
 * Otherwise it costs one access(). `policy` is the workspace's file, or NULL for the built-in one.
 */
must_check int draft_recover(const char *workspace, const char *policy, struct error *err);
