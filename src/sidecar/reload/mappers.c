#include "sidecar/reload/mappers.h"

#include <stdio.h>
#include <sys/sysmacros.h>

#include "base/mappings.h"
#include "base/mountinfo.h"

struct mapping_search {
    json_t *by_inode; /* arrays of suspects */
    json_t *holders;
};

static json_t *candidates_of(const struct mapping_search *search, json_int_t inode, bool add)
{
    char key[24];
    snprintf(key, sizeof key, "%lld", inode);
    if (add && !json_object_get(search->by_inode, key))
        json_object_set_new(search->by_inode, key, json_array());
    return json_object_get(search->by_inode, key);
}

static bool fits(const json_t *candidate, const struct mapping *mapping)
{
    if (json_integer_value(json_object_get(candidate, "pid")) == mapping->pid ||
        (json_is_true(json_object_get(candidate, "shared_only")) && !mapping->shared))
        return false;
    /* A sandbox's mount may be in a namespace that this process cannot see. */
    return json_is_true(json_object_get(candidate, "stopped"))
               ? major(mapping->device) == 0
               : mountinfo_is_sbxfs(mapping->device);
}

static void check_mapping(void *context, const struct mapping *mapping)
{
    const struct mapping_search *search = context;
    const json_t *candidates = candidates_of(search, (json_int_t)mapping->inode, false);
    for (size_t i = 0; i < json_array_size(candidates); i++) {
        json_t *candidate = json_array_get(candidates, i);
        if (!fits(candidate, mapping))
            continue;
        json_object_set_new(candidate, "pid", json_integer(mapping->pid));
        json_t *holder = json_copy(candidate);
        json_object_del(holder, "shared_only");
        json_object_set_new(holder, "mapped", json_true());
        json_array_append_new(search->holders, holder);
    }
}

void mappers_find(const json_t *candidates, json_t *holders)
{
    if (json_array_size(candidates) == 0)
        return;
    autojson json_t *by_inode = json_object();
    struct mapping_search search = {by_inode, holders};
    for (size_t i = 0; i < json_array_size(candidates); i++) {
        json_t *candidate = json_array_get(candidates, i);
        json_int_t inode = json_integer_value(json_object_get(candidate, "inode"));
        json_array_append(candidates_of(&search, inode, true), candidate);
    }
    mappings_each(check_mapping, &search);
}
