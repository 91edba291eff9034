/* What becomes of the changes that a session has made to git's config. */
#pragma once

#include "draft/review/review.h"

/* Whether it is a repository's config that the session has, and that the host had before. */
bool config_change_is_known(const struct change *change);
/*
 * For `update`: merges the two versions by keys, in place of what review_resolve() has found. 0, or
 * -EEXIST if they conflict, or if the session could not have made the result from the host's.
 */
must_check int config_change_merge(struct change *change, const struct policy *policy,
                                   struct error *err);
/* Names, on stderr, the settings that the session has changed and the host has not taken. */
void config_changes_report(const struct review *review);
