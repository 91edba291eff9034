/*
 * Binary fields for messages between this build's own processes. Never a stored format.
 * Reading past the end or a malformed field sets `failed` and gives zeros and empty strings,
 * so a reader checks once, at the end.
 */
#pragma once

#include "base/buffer.h"

void wire_put_number(struct buffer *out, uint64_t number);
void wire_put_bytes(struct buffer *out, const void *data, size_t length);
/* NULL is sent as "". */
void wire_put_text(struct buffer *out, const char *text);

struct wire {
    const char *data;
    size_t length;
    bool failed;
};

uint64_t wire_number(struct wire *in);
/* These point into the message, and are followed by a NUL. */
const char *wire_bytes(struct wire *in, size_t *length);
const char *wire_text(struct wire *in);
/* A count of items that follow; one that the message is too short to hold fails. */
size_t wire_count(struct wire *in);
