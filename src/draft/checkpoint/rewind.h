/*
 * Turning a draft from one saved state into another, in place, by touching only what differs. The
 * new files are made first, in the transaction's scratch folder. Once the journal is committed only
 * removals and renames are left, and those can be repeated after a kill.
 */
#pragma once

#include "draft/checkpoint/history.h"
#include "draft/checkpoint/restore.h"

/*
 * After transaction_begin(), for a draft that is as the history's head has it. The caller commits
 * the journal next. This also appends to `cursors` where the layers' logs will start.
 */
must_check int rewind_prepare(struct history *history, const json_t *target, int scratch,
                              progress_fn *progress, struct buffer *cursors, struct error *err);
/* For a committed transaction: carries out the rewind that `scratch` holds, if it holds any. */
must_check int rewind_finish(const char *workspace, uint64_t session, int scratch,
                             struct error *err);
/*
 * For daemon_thaw_changed(), while the head is still the old state. It leaves `changed` empty if
 * the session may see a difference at any path.
 */
void rewind_list_changes(struct history *history, const json_t *target, struct buffer *changed);
/*
 * Afterwards: makes the target the head and the current checkpoint. It reports a failure, which
 * only gives the next checkpoint more to store.
 */
void rewind_note(struct history *history, const json_t *target, const struct buffer *cursors);
/* The same for whoever has finished a killed rewind, before the scratch folder is swept. */
void rewind_note_recovered(const char *workspace, uint64_t session);
/* While it is, no checkpoint may be removed. */
bool rewind_is_unfinished(const char *workspace, uint64_t session);
