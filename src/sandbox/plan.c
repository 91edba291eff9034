#include "sandbox/plan.h"

#include <string.h>

#include "policy/parse/allow.h"

void plan_fill_spec(const struct plan *plan, struct launch_spec *spec)
{
    struct launch_origin origin = {.policy = plan->policy,
                                   .profile = plan->profile,
                                   .workspace = plan->workspace,
                                   .session_id = plan->session_id,
                                   .session = plan->session,
                                   .run = plan->run,
                                   .view = plan->view,
                                   .tmp = plan->tmp};
    launch_spec_fill(spec, &origin);
    for (size_t i = 0; i < plan->extra_count; i++)
        launch_spec_add(spec, &spec->extras, plan->extras[i].path);
    spec->network = plan->network.mode;
    launch_list_clear(&spec->hosts);
    for (size_t i = 0; i < plan->network.hosts.count; i++)
        launch_spec_add(spec, &spec->hosts, plan->network.hosts.items[i]);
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
