/* Carrying out a person's decisions on a draft, in one `apply`. */
#pragma once

#include "draft/review/decide/items.h"
#include "draft/review/draft_session.h"

/* An item counts under each of the decisions that its hunks have. */
struct decision_counts {
    size_t kept, dropped, undecided;
};

struct decision_counts decide_count(const struct items *items);
/*
 * Reads the draft of `session`, which was opened with `to_change`, and does what `shown` has
 * decided: all of it or nothing. -ESTALE if a change with a decision is no longer what was shown.
 * Any change that `shown` lacks stays in the draft.
 */
must_check int decide_apply(struct draft_session *session, const struct items *shown,
                            struct error *err);
