/*
 * Base64 as in RFC 4648, section 4. Decoding skips line breaks and accepts a missing final padding.
 * Anything else is -EINVAL: other characters, misplaced padding, or a text that was cut short.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Appends padded text. Pieces whose lengths are multiples of 3 can be encoded one by one. */
void base64_encode(struct buffer *out, const void *data, size_t length);

/* Appends the bytes of a whole text. The message names the cause; the caller adds the field. */
must_check int base64_decode(struct buffer *out, const char *text, size_t length,
                             struct error *err);
