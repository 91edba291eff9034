/*
 * What is left of a layer after `apply` or `discard`. It is built beside the old one, from links to
 * the same files, and takes its place in one step. In it, every directory shows the host's of the
 * same path, so nothing depends on where the host had a file before. The one exception is a moved
 * directory whose origin is gone.
 */
#pragma once

#include "draft/review/review.h"

/*
 * Has the layer copy the host files that show under a moved directory and are to stay in the draft.
 * The session sees no difference. 1 if there were any: then the review must scan again.
 */
must_check int rebuild_prepare(const struct review *review, struct error *err);

/* Fills the empty folder `top`, once the source has its new content. */
must_check int rebuild_layer(const struct review *review, const struct overlay *overlay, int top,
                             struct error *err);
/* The same for a layer that will lie over `below`. Its pin is left to the caller. */
must_check int rebuild_over(const struct overlay *overlay, int top, struct source *below,
                            struct error *err);
