/*
 * A growing byte string; `= {0}` is empty. A failed allocation sets `failed` and turns later
 * appends into no-ops, so a caller checks once, at the end. The data is always NUL-terminated.
 */
#pragma once

#include "base/cleanup.h"

struct buffer {
    char *data; /* NULL until the first append */
    size_t length;
    size_t capacity;
    bool failed;
};

/* Makes room for `extra` more bytes and returns where they go, or NULL. `length` is unchanged. */
char *buffer_reserve(struct buffer *buffer, size_t extra);
void buffer_append(struct buffer *buffer, const void *data, size_t length);
void buffer_puts(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) printf_like(2, 3);
/* Cuts the content down to its first `length` bytes. */
void buffer_truncate(struct buffer *buffer, size_t length);
/* Drops the first `length` bytes. */
void buffer_consume(struct buffer *buffer, size_t length);
/* Hands the content to the caller, who frees it, and empties the buffer. NULL if it had failed. */
char *buffer_steal(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

#define autobuffer AUTO(buffer_free)
