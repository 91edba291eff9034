/* What a session did with each path, and the shortest allowlist under which it can do so again. */
#pragma once

#include "cli/policy/subject.h"

struct needs;

/* The subject must outlast it. NULL when out of memory. */
struct needs *needs_new(const struct subject *subject);
void needs_free(struct needs *needs); /* accepts NULL */

/* Takes a record of the audit log about a path. Returns false if that is in no mount. */
bool needs_add(struct needs *needs, const json_t *record);
/*
 * {PATH: "list", "read" or "write"} in order of path, or NULL when out of memory. It never gives
 * more than the subject has. Sets *coarsened if directories stand in for too many single files.
 */
json_t *needs_allowlist(struct needs *needs, bool *coarsened);
