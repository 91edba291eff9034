/*
 * Which paths of a layer have changed, so that a checkpoint need look at no others. The log is in
 * memory, and starts when it is first read. While a layer is as its last checkpoint has it, the
 * file FORMAT_SAVED says so, and the log then outlasts the daemon. Any thread may call.
 */
#pragma once

#include "ipc/draft_changes.h"

struct source;

/*
 * The next three need a moment at which no call on the layer is under way.
 *
 * This appends the records since *cursor to `out`, and moves the cursor to the end of the log.
 * Returns 1, or 0 if the log does not go back that far, or -EBUSY while the layer is held. For
 * `pause_ms` from now, changes wait.
 */
must_check int change_log_read(struct source *draft, struct change_cursor *cursor,
                               unsigned pause_ms, struct buffer *out);
/*
 * After that, for a file that may have changed without a call: adds it to `out` and to the log.
 * The path "" stands for a file whose names are not known.
 */
void change_log_add_open(struct source *draft, const char *path, struct buffer *out);
/* A checkpoint has all up to the cursor. */
void change_log_forget(struct source *draft, const struct change_cursor *cursor);

/* Adds the layer's share to `changes` and `is_unsaved`. */
void change_log_describe(struct source *draft, struct draft_activity *activity);
/*
 * For whoever holds the layer `top` and will leave it as a checkpoint has it: sets FORMAT_SAVED,
 * and appends the struct change_cursor at which the log of the layer `name` will start.
 */
must_check int change_log_restart(int top, const char *name, struct buffer *cursors);
