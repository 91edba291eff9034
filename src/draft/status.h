/* What other commands need to know about drafts, cheaply. */
#pragma once

#include "base/error.h"

/* In a workspace's folder: the record of an `apply` or `discard` under way, and its lock. */
#define DRAFT_JOURNAL "review.journal"
#define DRAFT_LOCK "review.lock"
#define DRAFT_REVIEW_PROGRAM "sbxfs-review"
#define DRAFT_UNTAKEN_COMMAND "untaken"

/*
 * 1 if the draft holds nothing or has been applied, else 0. `dir` is one mount's layer or the
 * session's "draft" folder, and may be missing. Any thread may call.
 */
must_check int draft_is_empty(const char *dir, struct error *err);

/*
 * Finishes or undoes an `apply` or `discard` that was killed, and waits for one that is running.
 * Otherwise it costs one access(). It reports on stderr; after a failure that draft refuses
 * changes.
 */
void draft_recover(const char *workspace);
