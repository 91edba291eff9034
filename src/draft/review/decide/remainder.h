/* What the session has of a file that was decided by hunk. It stays in the draft if one was not. */
#pragma once

#include "draft/review/review.h"

struct remainder {
    struct buffer draft; /* the session's file without the hunks that were dropped */
    struct buffer base;  /* its base with those that were kept, so they are no change any more */
    mode_t draft_mode, base_mode;
    const struct change *base_of; /* the path that has that base, or NULL */
};

void remainder_free(struct remainder *remainder); /* accepts NULL */
/*
 * Puts the change's remainder into the layer `next`, which has links to its old file and record.
 * Those are replaced, never written to. `parent` is the file's directory there.
 */
must_check int remainder_store(const struct change *change, const struct folders *next, int parent);
/* For the snapshot of a pinned layer: a file in memory with that base, and the draft's attributes.
 */
must_check int remainder_open_base(const struct change *change);
