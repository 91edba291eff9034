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
