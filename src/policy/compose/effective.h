/* Everything that a policy has in force, with where each part came from. */
#pragma once

#include "base/json.h"
#include "policy/policy.h"

/*
 * An array of {"key","value","from","line"}, or NULL when out of memory. `from` is a file, a flag
 * or "built-in", and `line` is null unless it is a file. `policy` must be freshly loaded.
 */
json_t *policy_effective(const struct policy *policy);
/* Appends one such item, and returns false when out of memory. */
bool effective_add(json_t *items, const char *key, const char *value, const char *from,
                   unsigned line);
