#include "policy/parse/allow.h"

#include <limits.h>
#include <string.h>
#include <strings.h>

#include "base/path.h"
#include "base/text.h"

const char *access_name(enum access access)
{
    static const char *const names[] = {"list", "read", "write"};
    return names[access];
}

int allow_list_add(struct allow_list *list, const char *entry, struct error *err)
{
    if (*entry != '/')
        return error_set(err, EINVAL, "cannot allow \"%s\": a workspace path starts with /", entry);
    if (strlen(entry) >= PATH_MAX)
        return error_set(err, ENAMETOOLONG, "cannot allow a path of %d bytes or more", PATH_MAX);
    if (list->count == POLICY_ALLOW_MAX)
        return error_set(err, E2BIG, "cannot allow more than %d paths", POLICY_ALLOW_MAX);

    const char *equals = strchr(path_name(entry), '=') ? strrchr(entry, '=') : NULL;
    enum access access = ACCESS_WRITE;
    if (equals && strcasecmp(equals + 1, "read") == 0)
        access = ACCESS_READ;
    else if (equals && strcasecmp(equals + 1, "write") != 0)
        return error_set(err, EINVAL, "cannot allow \"%s\": after = comes read or write", entry);

    autofree char *given = strndup(entry, equals ? (size_t)(equals - entry) : strlen(entry));
    autofree char *path = given ? path_normalize(given) : NULL;
    void *items = path ? reallocarray(list->items, list->count + 1, sizeof *list->items) : NULL;
    if (!items)
        return error_system(err, ENOMEM, "cannot allow %s", entry);
    list->items = items;
    list->items[list->count++] = (struct policy_allow){steal_pointer(&path), access, 0};
    return 0;
}

int allow_list_add_joined(struct allow_list *list, const char *text, struct error *err)
{
    for (size_t length; *(text += strspn(text, ":")); text += length) {
        length = strcspn(text, ":");
        autofree char *entry = strndup(text, length);
        int result = entry ? allow_list_add(list, entry, err)
                           : error_system(err, ENOMEM, "cannot allow %s", text);
        if (result < 0)
            return result;
    }
    return 0;
}

void allow_list_free(struct allow_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free((char *)list->items[i].path);
    free(list->items);
    *list = (struct allow_list){0};
}

static int check_path(const struct policy *policy, const char *path, struct error *err)
{
    for (size_t i = 0; i < policy->mount_count; i++)
        if (path_below(path, policy->mounts[i].path) || path_below(policy->mounts[i].path, path))
            return 0;
    if (policy->mount_count == 0)
        return error_set(err, EINVAL, "cannot allow %s: the policy has no mounts", path);
    const char *nearest = policy->mounts[0].path;
    for (size_t i = 1; i < policy->mount_count; i++)
        if (text_distance(path, policy->mounts[i].path) < text_distance(path, nearest))
            nearest = policy->mounts[i].path;
    return error_set(err, EINVAL, "cannot allow %s: it is in no mount; the nearest is %s", path,
                     nearest);
}

int allow_check(const struct policy *policy, const struct policy_allow *entries, size_t count,
                struct error *err)
{
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++)
        result = check_path(policy, entries[i].path, err);
    return result;
}
