/* The host's programs that sbxfs itself uses. No session's command starts here. */
#pragma once

#include "base/buffer.h"

/*
 * The system's own directories come before $PATH, which often names some that a session can write,
 * such as a project's node_modules/.bin. The caller frees the result; NULL if there is none.
 */
char *tool_find(const char *name);
/* Runs a program that tool_find() found. Appends at most `limit` bytes of output; drops errors. */
must_check int tool_ask(char *const *argv, char *const *env, size_t limit, struct buffer *out);
/* The same, but a program that takes more than `patience_ms` is killed: -ETIMEDOUT. */
must_check int tool_ask_within(char *const *argv, char *const *env, size_t limit, int patience_ms,
                               struct buffer *out);
