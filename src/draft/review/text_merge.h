/* Merging two versions of a text line by line. */
#pragma once

#include "base/buffer.h"

/* Appends the merge to `out`. Returns 0 if that has markers, else 1; or a negative errno value. */
must_check int text_merge(const struct buffer *base, const struct buffer *host,
                          const struct buffer *draft, struct buffer *out);
