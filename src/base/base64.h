/*
 * Base64 as in RFC 4648, section 4. Decoding skips line breaks and accepts a missing final padding.
 * Anything else is -EINVAL: other characters, misplaced padding, or a text that was cut short.
 */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

/* Appends padded text. Pieces whose lengths are multiples of 3 can be encoded one by one. */
void base64_encode(struct buffer *out, const void *data, size_t length);

/* Appends the bytes of a whole text. The message names the cause; the caller adds the field. */
must_check int base64_decode(struct buffer *out, const char *text, size_t length,
                             struct error *err);

/* The same for a text in pieces of any length; `= {0}` starts one. Stop at the first failure. */
struct base64_decoder {
    uint64_t offset;
    uint32_t bits;
    unsigned digits;  /* in the unfinished group */
    unsigned padding; /* "=" seen */
};

must_check int base64_decode_piece(struct base64_decoder *decoder, struct buffer *out,
                                   const char *text, size_t length, struct error *err);
must_check int base64_decode_end(struct base64_decoder *decoder, struct buffer *out,
                                 struct error *err);
