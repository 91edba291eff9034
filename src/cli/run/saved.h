/* The flags of `sbxfs run` as a session saves them: an array of "--NAME=VALUE". */
#pragma once

#include "base/command.h"
#include "base/json.h"

/*
 * Sets `merged` to the flags of `defaults` followed by those of `args`. It points into both, and
 * the caller frees merged->flags.
 */
must_check int saved_merge(const struct arguments *args, const json_t *defaults,
                           struct arguments *merged, struct error *err);
/* Appends the flag to `saved` if it is one that a session can remember. */
must_check int saved_add(json_t *saved, const char *name, const char *value, struct error *err);
/* Tells the owner what `session` remembers now, and which of the given flags it does not. */
void saved_report(const struct arguments *args, const json_t *saved, const char *session);
