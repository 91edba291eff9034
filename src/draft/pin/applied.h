/*
 * `apply` drops files from a layer, and the snapshot below it lacks them. So the next layer lies
 * over a snapshot that has them as the session saw them, and the session's view stays as it was.
 */
#pragma once

#include "draft/review/review.h"
#include "draft/snapshot/pin_file.h"

/* For a pinned overlay of a review that is resolved. The caller holds the journal's lock. */
must_check int applied_add_to_snapshot(const struct review *review, const struct overlay *overlay,
                                       struct batch_ref *root, struct error *err);
