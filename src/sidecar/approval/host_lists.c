#include "sidecar/approval/host_lists.h"

#include <string.h>

#include "policy/preset.h"
#include "sidecar/approval/questions.h"

struct composed_list {
    struct launch_spec memory; /* only notes a failed allocation */
    struct launch_list hosts, addresses, quiet, rejected;
    struct host_list list;
};

static void composed_free(struct composed_list *composed)
{
    launch_list_clear(&composed->hosts);
    launch_list_clear(&composed->addresses);
    launch_list_clear(&composed->quiet);
    launch_list_clear(&composed->rejected);
}

bool host_lists_take_answers(const struct session *session)
{
    const struct policy_profile *profile = session_profile(session, NULL);
    return profile && (sidecar.policy->builtin || profile->network.asks);
}

/* It goes on after a preset that cannot be loaded, which then gives nothing. */
static int add_presets(struct composed_list *composed, struct policy_strings names,
                       struct error *err)
{
    int result = 0;
    for (size_t i = 0; i < names.count; i++) {
        autopreset struct preset *preset = preset_load(names.items[i], err);
        if (!preset) {
            result = -EINVAL;
            continue;
        }
        launch_spec_add_all(&composed->memory, &composed->hosts, preset->hosts);
        launch_spec_add_all(&composed->memory, &composed->quiet, preset->quiet_hosts);
    }
    return result;
}

static void add_answers(struct composed_list *composed, const struct session *session)
{
    struct host_request request;
    for (const struct question *each = session->questions.first; each; each = each->next) {
        if (each->state == QUESTION_PENDING || !question_host(each, &request))
            continue;
        if (each->state == QUESTION_REJECTED) {
            launch_spec_add(&composed->memory, &composed->rejected, each->path);
            continue;
        }
        launch_spec_add(&composed->memory, &composed->hosts,
                        host_entry(request.to.host, request.to.port).text);
        if (*request.address)
            launch_spec_add(&composed->memory, &composed->addresses, each->path);
    }
}

/* After a failure the list lacks something, and is still fit for use. */
static int compose(struct composed_list *composed, const struct session *session,
                   const struct grant *grant, struct error *err)
{
    const struct policy_profile *profile = session_profile(session, NULL);
    composed->list.builtin = sidecar.policy->builtin;
    if (!profile)
        return 0;
    struct policy_network *network = &composed->list.network;
    network->mode = grant->has_network ? grant->network.mode : profile->network.mode;
    if (network->mode != NETWORK_LIST)
        return 0;
    network->asks = grant->network.asks || profile->network.asks;
    launch_spec_add_all(&composed->memory, &composed->hosts, grant->network.hosts);
    launch_spec_add_all(&composed->memory, &composed->hosts, profile->network.hosts);
    launch_spec_add_all(&composed->memory, &composed->quiet, profile->network.quiet);
    int result = add_presets(composed, sidecar.policy->presets, err);
    result = add_presets(composed, grant->presets, err) ?: result;
    if (host_lists_take_answers(session))
        add_answers(composed, session);
    network->hosts = launch_list_strings(&composed->hosts);
    network->addresses = launch_list_strings(&composed->addresses);
    network->quiet = launch_list_strings(&composed->quiet);
    composed->list.rejected = launch_list_strings(&composed->rejected);
    return composed->memory.failed ? out_of_memory(err) : result;
}

static int write_list(const struct session *session, const struct grant *grant, struct error *err)
{
    AUTO(composed_free) struct composed_list composed = {0};
    int result = compose(&composed, session, grant, err);
    int written = host_list_write(grant->tmp, &composed.list);
    /* The sandbox has just ended, and taken its temporary directory along. */
    if (written < 0 && written != -ENOENT)
        return error_system(err, written, "cannot write a sandbox's network list");
    return result;
}

int host_lists_begin(const struct job *job, struct error *err)
{
    bool has_list = job->plan.network.mode == NETWORK_LIST && job->grant.tmp;
    return has_list ? write_list(job->session, &job->grant, err) : 0;
}

/* The descriptor of the run's list, or -1. Call grant_free() in either case. */
static int open_list(const struct run *run, struct grant *grant)
{
    struct error ignored;
    bool has_tmp = grant_decode(grant, run->grant, &ignored) == 0 && grant->tmp;
    int dir = has_tmp ? host_list_open(grant->tmp) : -1;
    return dir < 0 ? -1 : dir;
}

int host_lists_update(const struct session *session, struct error *err)
{
    int result = 0;
    for (const struct run *run = session->runs; run; run = run->session_next) {
        if (!run->jobs)
            continue;
        AUTO(grant_free) struct grant grant = {0};
        autoclose int dir = open_list(run, &grant);
        if (dir >= 0)
            result = write_list(session, &grant, err) ?: result;
    }
    return result;
}

static enum host_verdict judge_composed(const struct session *session, const struct grant *grant,
                                        const struct host_request *request)
{
    AUTO(composed_free) struct composed_list composed = {0};
    struct error ignored;
    compose(&composed, session, grant, &ignored);
    return host_list_judge(&composed.list, request);
}

enum host_verdict host_lists_judge(const struct run *run, const struct host_request *request)
{
    AUTO(grant_free) struct grant grant = {0};
    autoclose int dir = open_list(run, &grant);
    autohostlist struct host_list list = {0};
    if (dir >= 0)
        host_list_read(dir, &list);
    if (list.network.mode != NETWORK_NONE)
        return host_list_judge(&list, request);
    /* The last refusals of a sandbox may arrive after its list has been removed. */
    return judge_composed(run->session, &grant, request);
}

enum host_verdict host_lists_judge_session(const struct session *session,
                                           const struct host_request *request)
{
    const struct grant grant = {.has_network = sidecar.policy->builtin,
                                .network = {.mode = NETWORK_LIST, .asks = sidecar.policy->builtin}};
    return judge_composed(session, &grant, request);
}
