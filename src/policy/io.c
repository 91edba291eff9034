#include "policy/io.h"

#include <string.h>

#include "base/path.h"

static const char *const request_names[] = {
    [IO_DIRECT] = "direct", [IO_CACHED] = "cached", [IO_PREFER_CACHED] = "prefer-cached"};

const char *io_request_name(enum io_request request)
{
    return request_names[request];
}

int io_request_parse(const char *name, enum io_request *request)
{
    *request = IO_BY_POLICY;
    for (size_t i = IO_DIRECT; name && i < ARRAY_SIZE(request_names); i++)
        if (strcmp(name, request_names[i]) == 0)
            *request = (enum io_request)i;
    return name && *request == IO_BY_POLICY ? -EINVAL : 0;
}

const struct policy_mount *io_outermost(const struct policy *policy,
                                        const struct policy_mount *mount)
{
    const struct policy_mount *outer = policy->mounts;
    while (!path_below(mount->path, outer->path))
        outer++;
    return outer;
}

static const struct policy_mount *find_below(const struct policy *policy,
                                             const struct policy_mount *outer,
                                             bool (*matches)(const struct policy_mount *mount))
{
    for (const struct policy_mount *each = outer; each < policy->mounts + policy->mount_count;
         each++)
        if (matches(each) && path_below(each->path, outer->path))
            return each;
    return NULL;
}

static bool is_checked(const struct policy_mount *mount)
{
    return mount->checked || mount->uncached;
}

static bool is_direct(const struct policy_mount *mount)
{
    return mount->direct;
}

static bool shares_changes(const struct policy_mount *mount)
{
    return mount->access == ACCESS_WRITE && mount->type != MOUNT_PRIVATE;
}

static bool shares_changes_of_a_draft(const struct policy_mount *mount)
{
    return shares_changes(mount) && !mount->draft;
}

const struct policy_mount *io_find_checked(const struct policy *policy,
                                           const struct policy_mount *outer)
{
    return find_below(policy, outer, is_checked);
}

const struct policy_mount *io_find_obstacle(const struct policy *policy,
                                            const struct policy_mount *outer, bool has_draft)
{
    return io_find_checked(policy, outer)
               ?: find_below(policy, outer, shares_changes_of_a_draft)
               ?: has_draft ? NULL
                            : find_below(policy, outer, shares_changes);
}

const char *io_describe_obstacle(const struct policy_mount *obstacle)
{
    return obstacle->checked                ? "has io: checked"
           : obstacle->uncached             ? "has cache: none"
           : obstacle->type == MOUNT_MEMORY ? "is a memory mount, which all sessions share"
           : !obstacle->draft               ? "is writable and has draft: false"
                                            : "is writable and the session has no draft";
}

bool io_is_cached(const struct policy *policy, const struct policy_mount *mount,
                  enum io_request request, bool has_draft)
{
    bool is_wanted = request == IO_CACHED || (request != IO_DIRECT && mount->cached) ||
                     (request == IO_PREFER_CACHED && !find_below(policy, mount, is_direct));
    return is_wanted && io_outermost(policy, mount) == mount &&
           !io_find_obstacle(policy, mount, has_draft);
}
