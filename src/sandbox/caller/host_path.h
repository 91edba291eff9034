/* Host paths that the owner names, in trees where an earlier session may have left symlinks. */
#pragma once

#include "sandbox/plan.h"

/*
 * The real path of `given`, whose end need not exist; the caller frees it. A symlink that lies
 * where a session can write is refused. A last link in /proc, such as a pipe's, is left as it is.
 */
char *host_path_resolve(const struct plan *plan, const char *given, struct error *err);
/* Opens what that leads to for reading, whatever a session changes meanwhile. */
must_check int host_path_open(const struct plan *plan, const char *given, struct error *err);

/*
 * Refuses a --read or --write path that leads through a symlink in `project` or in a --write path.
 * Other symlinks of the user's are followed, and reported unless `quiet`.
 */
must_check int host_path_check_links(const struct daemon_extra *extras, size_t count,
                                     const char *project, bool quiet, struct error *err);
/* Refuses one that the policy hides or denies, as it is named or as it really is. */
must_check int host_path_check_rules(const struct plan *plan, struct error *err);
