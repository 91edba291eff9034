#include "sidecar/plan.h"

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
