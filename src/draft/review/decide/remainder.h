/* What stays in the draft of a file of which only some hunks were decided. */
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
