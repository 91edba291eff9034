/* What a session did with each path, and the shortest allowlist under which it can do so again. */
#pragma once

#include "base/json.h"
#include "policy/match/verdict.h"
#include "policy/parse/allow.h"

struct needs;

/* The session's judge and --allow entries must outlast it. NULL when out of memory. */
struct needs *needs_new(struct judge *judge, const struct allow_list *narrowed);
void needs_free(struct needs *needs); /* accepts NULL */

/* Takes a record of the audit log about a path. Returns false if that is in no mount. */
bool needs_add(struct needs *needs, const json_t *record);
/*
 * {PATH: "list", "read" or "write"} in order of path, or NULL when out of memory. It never gives
 * more than the session has. Sets *coarsened if directories stand in for too many single files.
 */
json_t *needs_allowlist(struct needs *needs, bool *coarsened);
