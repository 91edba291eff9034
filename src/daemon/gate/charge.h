/* One change under all the quotas of its volume, which it holds until the end of the scope. */
#pragma once

#include "daemon/gate/volume.h"

struct charge {
    struct quota *quotas[2];
    size_t count;
    char reason[192];             /* why charge_check() refused */
    const struct quota *exceeded; /* and which of the quotas did */
};

/* `volume` may be NULL. `count` is 0 if nothing limits it, and then the other calls are free. */
struct charge charge_begin(const struct volume *volume);
void charge_end(struct charge *charge);
#define autocharge AUTO(charge_end)

must_check int charge_check(struct charge *charge, const struct quota_change *change);
void charge_apply(struct charge *charge, const struct quota_change *change);
