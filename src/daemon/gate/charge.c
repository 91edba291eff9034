#include "daemon/gate/charge.h"

#include <stdio.h>

struct charge charge_begin(const struct volume *volume)
{
    struct charge charge;
    charge.count = 0;
    struct quota *all[] = {volume ? volume->disk : NULL, volume ? volume->size : NULL};
    for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
        if (!quota_is_active(all[i]))
            continue;
        quota_lock(all[i]);
        charge.quotas[charge.count++] = all[i];
    }
    return charge;
}

void charge_end(struct charge *charge)
{
    while (charge->count > 0)
        quota_unlock(charge->quotas[--charge->count]);
}

int charge_check(struct charge *charge, const struct quota_change *change)
{
    for (size_t i = 0; i < charge->count; i++) {
        char cause[128];
        int result = quota_check(charge->quotas[i], change, cause, sizeof cause);
        if (result < 0) {
            snprintf(charge->reason, sizeof charge->reason, "over quota: %s", cause);
            charge->exceeded = charge->quotas[i];
            return result;
        }
    }
    return 0;
}

void charge_apply(struct charge *charge, const struct quota_change *change)
{
    for (size_t i = 0; i < charge->count; i++)
        quota_apply(charge->quotas[i], change);
}
