/*
 * JSON with long strings in it, such as base64. jansson takes a string a character at a time, which
 * holds up an event loop for a second when an attachment comes. These give the same results as it
 * does, but copy printable ASCII whole.
 */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

/* As json_loadb(). */
json_t *bulk_load(const char *text, size_t length, size_t flags, json_error_t *problem);
/* Appends what JSON_COMPACT gives. A NULL `value` fails the buffer. */
void bulk_dump(struct buffer *out, const json_t *value);
/* How many bytes from the start are printable ASCII other than a quote or a backslash. */
size_t bulk_plain_length(const char *text, size_t length);
