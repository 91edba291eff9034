/* Checks on the paths of --read and --write, whose symlinks an earlier session may have made. */
#pragma once

#include "sandbox/plan.h"

/*
 * Refuses a path that leads through a symlink in `project` or in a --write path. Other symlinks of
 * the user's are followed, and reported unless `quiet`.
 */
must_check int extras_check_links(const struct daemon_extra *extras, size_t count,
                                  const char *project, bool quiet, struct error *err);
/* Refuses a path that the policy hides or denies, as it is named or as it really is. */
must_check int extras_check_rules(const struct plan *plan, struct error *err);
