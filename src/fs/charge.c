#include "fs/charge.h"

#include <fcntl.h>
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

struct quota_change charge_for_removal(const struct charge *charge, struct source *source,
                                       const char *path, struct stat *st)
{
    struct source_file file = {0};
    autoclose int fd =
        charge->count ? source->ops->open(source, path, O_PATH, 0, false, &file) : -1;
    if (fd < 0 || file.borrowed || file.is_copied_elsewhere || fstat(fd, st) < 0)
        return (struct quota_change){0};
    return (struct quota_change){.file = st, .names = -1, .is_dir = S_ISDIR(st->st_mode)};
}
