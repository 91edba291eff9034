/*
 * What to do about a refusal: the flag or key that lifts it, or what to do if none does. A session
 * reads these hints, so they name no file of the owner's, and no path but the one it has used.
 */
#pragma once

#include "policy/match/judge.h"

/* For a `walk` along `path` that has not allowed reading it or, with `write`, changing it. */
void hint_for_walk(const struct judge *judge, const struct path_walk *walk, const char *path,
                   bool write, struct buffer *out);
/* The same for a hidden path, without a word about the rule or protection that hides it. */
void hint_for_hidden_name(const struct judge *judge, const struct path_walk *walk, const char *path,
                          struct buffer *out);
