/* Merging two versions of a text line by line. */
#pragma once

#include "base/buffer.h"

/* What takes the place of lines that both sides have changed. */
enum merge_style {
    MERGE_MARKERS,
    MERGE_HOST_WINS,
    MERGE_DRAFT_WINS,
};

/* Appends the merge to `out`. Returns 0 if that has markers, else 1; or a negative errno value. */
must_check int text_merge(const struct buffer *base, const struct buffer *host,
                          const struct buffer *draft, enum merge_style style, struct buffer *out);
