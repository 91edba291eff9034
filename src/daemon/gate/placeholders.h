/*
 * Shows the placeholders of policy/builtin/placeholder.h. The spot of one has a place below
 * PLACE_PLACEHOLDERS and no volume, so no operation on it can reach the file that it covers.
 * Every call needs the session's lock.
 */
#pragma once

#include "daemon/gate/judged_path.h"

/* The workspace path of a placeholder's spot, pointing into it; NULL for any other spot. */
const char *placeholders_path(const struct spot *spot);
/* Whether the policy has a placeholder for `name` in `dir`. The index decides if it shows. */
bool placeholders_have(const struct call *call, const struct spot *dir, const char *name);
/* Appends the names for which that is so, each ended by NUL. */
void placeholders_list(const struct call *call, const struct spot *dir, struct buffer *names);
/* Whether there is one anywhere below a directory. */
bool placeholders_lie_below(const struct call *call, const struct spot *dir);

/* Makes `child` the placeholder for `name` in `dir`, if there is one. */
must_check int placeholders_enter(const struct call *call, const struct spot *dir, const char *name,
                                  struct spot *child);
/* Sets the verdict and returns true, if it is a placeholder's spot. */
bool placeholders_judge(const struct call *call, struct spot *spot);
must_check int placeholders_look(const struct call *call, const struct spot *spot, struct stat *st);
