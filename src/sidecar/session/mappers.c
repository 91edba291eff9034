#include "sidecar/session/mappers.h"

#include <stdio.h>
#include <sys/sysmacros.h>

#include "base/mappings.h"
#include "base/mountinfo.h"

struct search {
    json_t *by_inode; /* arrays of suspects */
    json_t *holders;
};

static json_t *suspects_of(const struct search *search, json_int_t inode, bool add)
{
    char key[24];
    snprintf(key, sizeof key, "%lld", inode);
    if (add && !json_object_get(search->by_inode, key))
        json_object_set_new(search->by_inode, key, json_array());
    return json_object_get(search->by_inode, key);
}

static bool fits(const json_t *suspect, const struct mapping *mapping)
{
    if (json_integer_value(json_object_get(suspect, "pid")) == mapping->pid ||
        (json_is_true(json_object_get(suspect, "shared_only")) && !mapping->shared))
        return false;
    /* A sandbox's mount may be in a namespace that this process cannot see. */
    return json_is_true(json_object_get(suspect, "stopped")) ? major(mapping->device) == 0
                                                             : mountinfo_is_sbxfs(mapping->device);
}

static void check_mapping(void *context, const struct mapping *mapping)
{
    const struct search *search = context;
    const json_t *suspects = suspects_of(search, (json_int_t)mapping->inode, false);
    for (size_t i = 0; i < json_array_size(suspects); i++) {
        json_t *suspect = json_array_get(suspects, i);
        if (!fits(suspect, mapping))
            continue;
        json_object_set_new(suspect, "pid", json_integer(mapping->pid));
        json_t *holder = json_copy(suspect);
        json_object_del(holder, "shared_only");
        json_object_set_new(holder, "mapped", json_true());
        json_array_append_new(search->holders, holder);
    }
}

void mappers_find(const json_t *suspects, json_t *holders)
{
    if (json_array_size(suspects) == 0)
        return;
    autojson json_t *by_inode = json_object();
    struct search search = {by_inode, holders};
    for (size_t i = 0; i < json_array_size(suspects); i++) {
        json_t *suspect = json_array_get(suspects, i);
        json_int_t inode = json_integer_value(json_object_get(suspect, "inode"));
        json_array_append(suspects_of(&search, inode, true), suspect);
    }
    mappings_each(check_mapping, &search);
}
