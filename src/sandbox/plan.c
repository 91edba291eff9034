#include "sandbox/plan.h"

#include <string.h>

#include "base/path.h"
#include "ipc/layout.h"
#include "policy/match/verdict.h"
#include "policy/parse/allow.h"
#include "sandbox/caller_variables.h"
#include "sandbox/credentials.h"

static void fill_paths(struct launch_spec *spec, const struct policy *policy, const char *workspace)
{
    for (size_t i = 0; i < policy->mount_count; i++) {
        const struct policy_mount *mount = &policy->mounts[i];
        bool nested = false;
        for (size_t j = 0; j < spec->mounts.count && !nested; j++)
            nested = path_below(mount->path, spec->mounts.items[j]);
        if (!nested)
            launch_spec_add(spec, &spec->mounts, mount->path);
        if (mount->type == MOUNT_DIR)
            launch_spec_add(spec, &spec->masked, mount->source);
    }
    launch_spec_add_all(spec, &spec->system, policy->system);
    autofree char *state = path_parent(workspace);
    autofree char *memory = layout_memory(workspace);
    launch_spec_add(spec, &spec->masked, state);
    launch_spec_add(spec, &spec->masked, memory);
    launch_spec_add(spec, &spec->masked, policy->origin);
    for (size_t i = 0; i < policy->credential_count; i++)
        launch_spec_withhold_credential(spec, &policy->credentials[i]);
}

static void add_once(struct launch_spec *spec, struct launch_list *list, const char *text)
{
    if (!policy_strings_have(launch_list_strings(list), text))
        launch_spec_add(spec, list, text);
}

static void add_source(struct launch_spec *spec, const char *source, const char *path,
                       enum access access)
{
    launch_spec_add(spec, &spec->sources, source);
    launch_spec_add(spec, &spec->source_paths, path);
    if (access == ACCESS_WRITE)
        launch_spec_add(spec, &spec->writable, source);
}

static void fill_sources(struct launch_spec *spec, const struct plan *plan)
{
    for (size_t i = 0; i < plan->policy->mount_count; i++) {
        const struct policy_mount *mount = &plan->policy->mounts[i];
        if (mount->type == MOUNT_DIR)
            add_source(spec, mount->source, mount->path, mount->access);
    }
    for (size_t i = 0; i < plan->extra_count; i++)
        add_source(spec, plan->extras[i].source, plan->extras[i].path, plan->extras[i].access);
}

static void fill_views(struct launch_spec *spec, const struct plan *plan)
{
    const json_t *parts = plan->views->cached_parts;
    launch_spec_set(spec, &spec->view, plan->views->plain);
    launch_spec_set(spec, &spec->cached_view, plan->views->cached);
    for (size_t i = 0; i < spec->mounts.count; i++)
        if (views_cover(parts, spec->mounts.items[i]))
            launch_spec_printf(spec, &spec->cached, "files%s", spec->mounts.items[i]);
    for (size_t i = 0; json_get_bool(parts, "read_paths") && i < plan->extra_count; i++)
        if (plan->extras[i].access != ACCESS_WRITE)
            launch_spec_printf(spec, &spec->cached, "runs/%s/extra/%zu", plan->run, i);
}

static void fill_sockets_and_variables(struct launch_spec *spec, const struct plan *plan)
{
    const struct grant *grant = plan->grant;
    for (size_t i = 0; i < plan->profile->sockets.count; i++)
        add_once(spec, &spec->sockets, plan->profile->sockets.items[i]);
    for (size_t i = 0; i < grant->sockets.count; i++)
        add_once(spec, &spec->sockets, grant->sockets.items[i]);
    spec->ssh_agent = grant->ssh_agent           ? SSH_AGENT_REQUIRED
                      : plan->profile->ssh_agent ? SSH_AGENT_IF_ANY
                                                 : SSH_AGENT_NONE;
    if (grant->has_variables)
        launch_spec_add_all(spec, &spec->caller_variables, grant->variables);
    else
        caller_variables_collect(spec, &spec->caller_variables);
}

void plan_fill_spec(const struct plan *plan, struct launch_spec *spec)
{
    const struct policy_profile *profile = plan->profile;
    launch_spec_set(spec, &spec->workspace, plan->workspace);
    launch_spec_set(spec, &spec->session, plan->session);
    launch_spec_set(spec, &spec->run, plan->run);
    launch_spec_set(spec, &spec->tmp, plan->tmp);
    spec->home = layout_session(plan->workspace, plan->session_id, "home");
    spec->failed |= !spec->home;
    fill_paths(spec, plan->policy, plan->workspace);
    fill_sources(spec, plan);
    if (plan->views)
        fill_views(spec, plan);
    if (plan->grant)
        fill_sockets_and_variables(spec, plan);
    launch_spec_add_all(spec, &spec->pass, profile->env_pass);
    launch_spec_add_all(spec, &spec->env, profile->env_set);
    launch_spec_add_all(spec, &spec->hosts, plan->network.hosts);
    /* The hosts of --net add to those of the owner's config. */
    bool adds_hosts = plan->policy->builtin && plan->network.mode == NETWORK_LIST;
    for (size_t i = 0; adds_hosts && i < profile->network.hosts.count; i++)
        add_once(spec, &spec->hosts, profile->network.hosts.items[i]);
    if (plan->run)
        launch_spec_add_all(spec, &spec->publish, profile->publish);
    launch_spec_add_all(spec, &spec->publish, plan->publish);
    launch_spec_add_all(spec, &spec->presets, plan->policy->presets);
    for (size_t i = 0; i < plan->presets.count; i++)
        add_once(spec, &spec->presets, plan->presets.items[i]);
    for (size_t i = 0; i < plan->extra_count; i++) {
        launch_spec_add(spec, &spec->extras, plan->extras[i].path);
        if (plan->extras[i].access == ACCESS_WRITE)
            launch_spec_add(spec, &spec->written, plan->extras[i].path);
    }
    spec->session_id = plan->session_id;
    spec->builtin = plan->policy->builtin;
    spec->uid = profile->user ? profile->uid : geteuid();
    spec->gid = profile->user ? profile->gid : getegid();
    spec->network = plan->network.mode;
    spec->memory = profile->limits.memory;
    spec->processes = profile->limits.processes;
    spec->disk = profile->limits.disk;
    spec->umask = 022;
    spec->timeout_ms = profile->limits.timeout_ms;
}

struct policy_allow *plan_decode_allow(json_t *allow)
{
    struct policy_allow *entries = calloc(json_object_size(allow) + 1, sizeof *entries);
    struct policy_allow *entry = entries;
    for (void *at = json_object_iter(allow); at && entries; at = json_object_iter_next(allow, at)) {
        const char *access = json_string_value(json_object_iter_value(at));
        bool write = access && strcmp(access, access_name(ACCESS_WRITE)) == 0;
        *entry++ =
            (struct policy_allow){json_object_iter_key(at), write ? ACCESS_WRITE : ACCESS_READ};
    }
    return entries;
}

int plan_set_allow(struct plan *plan, json_t *allow)
{
    plan->narrowed = json_is_object(allow);
    plan->allow_count = json_object_size(allow);
    return (plan->allow = plan_decode_allow(allow)) ? 0 : -ENOMEM;
}

struct judge *plan_judge(const struct plan *plan)
{
    const struct judge_settings who = {.session = plan->session,
                                       .profile = plan->profile->name,
                                       .narrowed = plan->narrowed,
                                       .allow = plan->allow,
                                       .allow_count = plan->allow_count};
    return judge_new(plan->policy, &who, NULL);
}
