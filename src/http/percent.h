/* The percent-encoding of URLs. */
#pragma once

#include "base/buffer.h"

/* Appends the decoded bytes. As in a browser, a "%" without two hexadecimal digits is kept. */
void percent_decode(struct buffer *out, const char *text, size_t length);
