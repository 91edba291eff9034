/* Replaces secrets in a stream with MASK_TEXT, wherever its pieces happen to be cut. */
#pragma once

#include "base/buffer.h"

#define MASK_TEXT "***"

/* Start with the first two fields. The secrets must outlive it, and are not empty. */
struct mask {
    char *const *secrets;
    size_t count;
    struct buffer pending; /* the end of the stream so far, which may be the start of a secret */
    struct buffer covered; /* for each pending byte, whether it is part of a whole secret */
    bool in_secret;        /* the last byte let through was */
};

/* Appends to `out` all that is known to be safe. A failed allocation sets out->failed. */
void mask_feed(struct mask *mask, const char *data, size_t length, struct buffer *out);
/* Appends what was held back. */
void mask_flush(struct mask *mask, struct buffer *out);
void mask_free(struct mask *mask);
