/*
 * JSON with long strings in it, such as base64. jansson reads and writes a string one character at
 * a time. These functions give the same results as it does, but copy printable ASCII in one piece.
 *
 * The benchmark row "output, JSON events of `sbxfs ctl`" needs them. For its 128 MiB, the sidecar
 * and the command together take 0.65 s of processor time, and 5.2 s with jansson alone.
 */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

/* As json_loadb(). */
json_t *json_large_load(const char *text, size_t length, size_t flags, json_error_t *problem);
/* Appends what JSON_COMPACT gives. A NULL `value` fails the buffer. */
void json_large_dump(struct buffer *out, const json_t *value);
/* How many bytes from the start are printable ASCII other than a quote or a backslash. */
size_t json_large_plain_length(const char *text, size_t length);
