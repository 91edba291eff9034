/* What other programs know of sbxfs-review, which runs `diff`, `apply` and `discard`. */
#pragma once

/* In a workspace's folder: the record of an `apply` or `discard` under way, and its lock. */
#define DRAFT_JOURNAL "review.journal"
#define DRAFT_LOCK "review.lock"
#define DRAFT_REVIEW_PROGRAM "sbxfs-review"
#define DRAFT_COUNT_QUERY "count" /* see ipc/query.h and draft/review/count.h */
#define DRAFT_UNTAKEN_COMMAND "untaken"

/*
 * Finishes or undoes an `apply` or `discard` that was killed, and waits for one that is running.
 * Otherwise it costs one access(). It reports on stderr; after a failure that draft refuses
 * changes.
 */
void draft_recover(const char *workspace);
