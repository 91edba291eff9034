/* Pointing out changes that can run code on the host. It is a reading aid, not a guarantee. */
#pragma once

#include "draft/review/review.h"

/* How putting `side` at the change's path could come to run code, or NULL. */
const char *hazard_of(const struct change *change, const struct side *side);
/* Whether `apply` makes a file whose owner or group is not the caller's, its directory's or its
 * origin's. */
bool hazard_gives_away(const struct change *change);
