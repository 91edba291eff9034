/* Taking changes out of a draft: into its sources, or to throw them away. */
#pragma once

#include "draft/review/draft_session.h"

struct apply_counts {
    size_t taken, left;
};

/* All of the chosen changes go, or none. `session` must have been opened with `to_change`. */
must_check int apply_or_discard(struct draft_session *session, bool discard,
                                struct apply_counts *counts, struct error *err);
/* Counts and refuses as an apply would, and changes nothing. It needs no `to_change`. */
must_check int apply_dry_run(struct draft_session *session, struct apply_counts *counts,
                             struct error *err);
