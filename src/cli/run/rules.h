/* What --hide, --show and --with change in the rules of a run's session. */
#pragma once

#include "base/json.h"
#include "ipc/workspace.h"
#include "policy/compose/overlay.h"

/*
 * A flag's pattern as a rule has it: one that starts with ./ or ../ becomes a workspace path. The
 * caller frees it. NULL on failure.
 */
char *run_rules_resolve(const struct workspace *workspace, const char *flag, const char *pattern,
                        struct error *err);
/*
 * Checks the flags, and sets *rules as sidecar/session/flags.h has them, or to NULL if the flags
 * change none. A usage error has the code "invalid_request".
 */
must_check int run_rules_make(const struct workspace *workspace, const struct overlay_flags *flags,
                              json_t **rules, struct error *err);
