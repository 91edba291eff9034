/* The content of .sbx/session. */
#include <string.h>

#include "base/path.h"
#include "policy/parse/allow.h"
#include "sidecar/run/run.h"

static json_t *describe_allow(const struct policy_profile *profile)
{
    json_t *allow = json_object();
    for (size_t i = 0; profile && profile->allows_all && i < sidecar.policy->mount_count; i++) {
        const struct policy_mount *mount = &sidecar.policy->mounts[i];
        autofree char *path = text_escape(mount->path);
        json_object_set_new(allow, path, json_string(access_name(mount->access)));
    }
    for (size_t i = 0; profile && i < profile->allow_count; i++) {
        const struct policy_allow *entry = &profile->allow[i];
        const struct policy_mount *mount = policy_find_mount(sidecar.policy, entry->path);
        enum access access = mount && mount->access < entry->access ? mount->access : entry->access;
        autofree char *path = text_escape(entry->path);
        json_object_set_new(allow, path, json_string(access_name(access)));
    }
    return allow;
}

static enum access deepest(json_t *list, const char *path)
{
    const char *best = NULL, *access = NULL;
    for (void *at = json_object_iter(list); at; at = json_object_iter_next(list, at)) {
        const char *entry = json_object_iter_key(at);
        if (path_below(path, entry) && (!best || path_below(entry, best))) {
            best = entry;
            access = json_string_value(json_object_iter_value(at));
        }
    }
    if (!access || strcmp(access, access_name(ACCESS_NONE)) == 0)
        return ACCESS_NONE;
    return strcmp(access, access_name(ACCESS_WRITE)) == 0 ? ACCESS_WRITE : ACCESS_READ;
}

/* Adds each path of `paths` that both lists allow, with the lesser access. */
static void intersect(json_t *out, json_t *paths, json_t *other)
{
    for (void *at = json_object_iter(paths); at; at = json_object_iter_next(paths, at)) {
        const char *path = json_object_iter_key(at);
        enum access a = deepest(paths, path), b = deepest(other, path);
        if (a != ACCESS_NONE && b != ACCESS_NONE)
            json_object_set_new(out, path, json_string(access_name(a < b ? a : b)));
    }
}

static json_t *effective_allow(const struct session *session, const struct policy_profile *profile)
{
    autojson json_t *allowed = describe_allow(profile);
    if (!session->allow)
        return json_incref(allowed);
    json_t *both = json_object();
    intersect(both, session->allow, allowed);
    intersect(both, allowed, session->allow);
    return both;
}

static json_t *amount(uint64_t number)
{
    return number ? json_integer((json_int_t)number) : json_null();
}

json_t *session_describe(const struct session *session)
{
    const struct policy_profile *profile = session_profile(session, NULL);
    struct policy_limits limits = run_limits(profile);
    json_t *timeout = limits.timeout_ms % 1000 ? json_real((double)limits.timeout_ms / 1000)
                                               : amount(limits.timeout_ms / 1000);
    return json_pack("{ss ss sb sb so s{so so so so so so so so so}}", "name", session->name,
                     "profile", session->profile, "draft", session->draft, "exec",
                     profile && profile->exec, "allow", effective_allow(session, profile), "limits",
                     "timeout_seconds", timeout, "memory", amount(limits.memory), "processes",
                     amount(limits.processes), "disk", amount(limits.disk), "output",
                     amount(limits.output), "file_size", amount(limits.file_size), "run_files",
                     amount(limits.run_files), "run_size", amount(limits.run_size), "audit",
                     amount(limits.audit));
}
