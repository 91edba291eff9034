/*
 * Changing a source and a draft together, so that after any failure or kill both have changed or
 * neither has. The caller holds the journal's lock, and has frozen the session in the daemon.
 */
#pragma once

#include "draft/review/apply/journal.h"
#include "draft/review/review.h"

/* Stores a journal, and marks the session's layers so that no daemon lets them change. */
must_check int transaction_begin(struct journal *journal, const struct review *review,
                                 struct error *err);
/*
 * Applies the changes that act (for a review that was not resolved, none), and drops all chosen
 * ones from the draft. Afterwards, signals are blocked.
 */
must_check int transaction_commit(struct journal *journal, const struct review *review,
                                  struct error *err);
/*
 * For a caller that has staged steps itself, and goes on with transaction_commit_built(): takes
 * them. Afterwards, signals are blocked.
 */
must_check int transaction_place(struct journal *journal, struct error *err);
/* Drops the whole draft, without reading it or its sources. */
must_check int transaction_commit_empty(struct journal *journal, struct error *err);
/* Opens the folder, empty after transaction_begin(), in which successors are built. O_PATH. */
must_check int transaction_open_scratch(const struct journal *journal, struct error *err);
/*
 * For a caller that has built successors itself: each is a folder in the scratch folder, with the
 * name of the layer whose place it takes. An empty one is an empty layer, a layer without one
 * stays, and one without a layer is added. Any other name in the scratch folder must start with a
 * dot. This syncs them and commits. Afterwards, signals are blocked.
 *
 * Whatever the result, the caller goes on with transaction_finish_or_undo(), which makes the
 * exchange. The old layers then lie in the scratch folder until transaction_sweep().
 */
must_check int transaction_commit_built(struct journal *journal, struct error *err);
/* The same after rewind_prepare(), which has synced what it has staged. */
must_check int transaction_commit_staged(struct journal *journal, struct error *err);
/* Finishes the work if it was committed, else undoes it; then removes the journal. */
must_check int transaction_finish_or_undo(struct journal *journal, struct error *err);

/*
 * Removes the session's folder for work in progress, unless a journal needs it, and what undo
 * records no longer need. The daemon reads the old layers there until it is thawed.
 */
void transaction_sweep(const char *workspace, uint64_t session);
