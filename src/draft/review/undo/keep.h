/*
 * An undo record's part in a transaction. An `apply` or `discard` prepares one before it commits,
 * and an `undo` claims one. Whoever finishes the transaction, also after a kill, completes that.
 *
 * A record shares no file with the source or the live draft, where it could be changed in place.
 */
#pragma once

#include "draft/review/review.h"
#include "draft/review/undo/record.h"

struct keeping {
    enum action action;
    size_t changes;
    struct error failure; /* if `number` is set, why there is no record */
};

/*
 * Once the steps are taken and the successors built. `review` is NULL if the whole draft is
 * dropped. Nothing stops the transaction: if no record can be kept, the earlier ones are dropped
 * too.
 */
void keep_prepare(const struct journal *journal, const struct review *review);
/*
 * For `apply --branch`, which is no transaction: stores `record` before the branches are made, or
 * says why it cannot.
 */
void keep_branches(struct record *record, const char *workspace);
/*
 * The record ends if the transaction commits. Otherwise, any of its layers that the caller has
 * moved to the scratch folder go back.
 */
must_check int keep_claim(const struct journal *journal, const struct record *record);
/* Whether the transaction is that of an `undo`. */
bool keep_has_claim(const struct journal *journal);
/* For a transaction that can be finished only in part: it leaves no record, and no earlier one. */
void keep_give_up(const struct journal *journal);
/* After the exchange or the roll-back, and before the backups go. It may be repeated. */
must_check int keep_finish(const struct journal *journal, int scratch);
