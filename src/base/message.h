/*
 * Replies and events as lines of JSON. The base64 "data" that ends an event is copied as a whole:
 * jansson takes it a character at a time, which would limit the speed of streamed output.
 */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

/* Appends what json_dumps() gives with JSON_COMPACT and `flags`, and a newline. */
void message_append(struct buffer *out, const json_t *message, size_t flags);
/* As json_loadb() with JSON_ALLOW_NUL, for a line without its newline. */
json_t *message_parse(const char *line, size_t length, json_error_t *problem);
