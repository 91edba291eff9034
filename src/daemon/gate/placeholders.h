/*
 * Shows the placeholders of policy/builtin/placeholder.h. The judged path of one has a view path
 * below VIEW_PLACEHOLDERS and no volume, so no operation on it can reach the file that it covers.
 * Every call needs the session's lock.
 */
#pragma once

#include "daemon/gate/judged_path.h"

/* Whether the policy has a placeholder for `name` in `dir`. The index decides if it shows. */
bool placeholders_have(const struct call *call, const struct judged_path *dir, const char *name);
/* Appends the names for which that is so, each ended by NUL. */
void placeholders_list(const struct call *call, const struct judged_path *dir,
                       struct buffer *names);
/* Whether there is one anywhere below a directory. */
bool placeholders_lie_below(const struct call *call, const struct judged_path *dir);

/* Makes `child` the placeholder for `name` in `dir`, if there is one. */
must_check int placeholders_enter(const struct call *call, const struct judged_path *dir,
                                  const char *name, struct judged_path *child);
/* Sets the verdict and returns true, if it is a placeholder's judged path. */
bool placeholders_judge(const struct call *call, struct judged_path *judged);
must_check int placeholders_look(const struct call *call, const struct judged_path *judged,
                                 struct stat *st);
