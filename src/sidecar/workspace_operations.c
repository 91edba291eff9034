/* status, profile.list and policy.reload. */
#include "sidecar/box/boxes.h"
#include "sidecar/reload/reload.h"
#include "sidecar/run/job.h"
#include "sidecar/waiters.h"
#include "sidecar/worker.h"

enum {
    TIMEOUT_SECONDS = 2
};

/* One admin call for the daemon's status. Every status request that comes meanwhile shares it. */
struct probe {
    struct waiter *waiters;
    struct event *timer;
    struct policy *policy;
    bool answered, policy_changed;
    struct daemon_status status;
    struct error err;
};

static struct probe *probe;
static const struct probe *latest; /* while the waiters are told */

static json_t *list_features(void)
{
    json_t *features = json_array();
    for (const struct op_group *const *group = op_groups; *group; group++)
        for (const char *const *each = (*group)->features; each && *each; each++)
            json_array_append_new(features, json_string(*each));
    return features;
}

static json_t *describe_daemon(const struct daemon_status *status)
{
    json_int_t mounts = 0, nodes = 0, open_files = 0, requests = 0, passthrough = 0;
    for (size_t i = 0; i < status->connection_count; i++) {
        const struct daemon_connection_status *each = &status->connections[i];
        mounts += each->view != DAEMON_VIEW_SANDBOX;
        nodes += (json_int_t)each->nodes;
        open_files += (json_int_t)each->open_files;
        requests += (json_int_t)each->requests;
        passthrough += each->passthrough;
    }
    json_int_t connections = (json_int_t)status->connection_count;
    return json_pack(
        "{si sI sI sI sI sI so sI sI sI sb}", "pid", (int)status->pid, "connections", connections,
        "mounts", mounts, "inodes", nodes, "open_files", open_files, "requests", requests,
        "passthrough", connections ? json_boolean(passthrough) : json_null(), "watches",
        (json_int_t)status->watches, "unwatched", (json_int_t)status->unwatched, "overflows",
        (json_int_t)status->overflows, "memory_in_use", status->memory_in_use);
}

static json_t *describe_workspace(void)
{
    json_int_t jobs = 0, cached_jobs = 0;
    for (struct session *each = session_next(NULL); each; each = session_next(each))
        for (const struct job *job = each->jobs; job; job = job->next) {
            jobs += job_is_live(job);
            cached_jobs += job_is_live(job) && each->cached_parts;
        }
    return json_pack("{so sb so so sI sI sI s{si} s{si} so}", "policy",
                     json_text(sidecar.workspace.origin), "builtin", sidecar.workspace.builtin,
                     "policy_changed", latest ? json_boolean(latest->policy_changed) : json_null(),
                     "state", json_text(sidecar.workspace.dir), "sessions",
                     (json_int_t)session_count(), "jobs", jobs, "cached_jobs", cached_jobs,
                     "keeper", "pid", (int)getppid(), "sidecar", "pid", (int)getpid(), "daemon",
                     latest ? describe_daemon(&latest->status) : json_null());
}

static void reply_status(void *context, const struct error *problem)
{
    struct request *request = context;
    const struct caller *caller = request->caller;
    struct error err;
    if (!problem && audit_check(sidecar.audit, 0, "", UINT64_MAX, &err) < 0)
        problem = &err;
    json_t *result = json_pack("{sb ss so sn sn}", "available", !problem, "version",
                               PACKAGE_VERSION, "features", list_features(), "limit", "remaining");
    if (problem)
        json_object_set_new(result, "cause", json_text(problem->message));
    if (caller && caller->kind == CALLER_OWNER)
        json_object_update_new(result, describe_workspace());
    if (caller && result)
        boxes_status(result);
    request_reply(request, result);
}

static void ask_daemon(void *context)
{
    struct probe *asking = context;
    struct daemon_client *daemon = worker_daemon(&asking->err);
    asking->answered = daemon && daemon_status(daemon, &asking->status, &asking->err) == 0;
    asking->policy_changed = !policy_is_current(asking->policy);
}

static void after_answer(void *context)
{
    autofree struct probe *asked = context;
    probe = NULL;
    event_free(asked->timer);
    latest = asked->answered ? asked : NULL;
    waiters_finish(&asked->waiters, asked->answered ? NULL : &asked->err);
    latest = NULL;
    policy_unref(asked->policy);
    if (asked->answered)
        free(asked->status.connections);
}

static void on_timeout(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED)
{
    struct error err;
    error_set(&err, ETIMEDOUT, "the daemon does not answer, or a source hangs");
    waiters_finish(&probe->waiters, &err);
}

static int handle_status(struct request *request, struct error *err)
{
    bool first = !probe;
    if (first && (!(probe = calloc(1, sizeof *probe)) ||
                  !(probe->timer = evtimer_new(sidecar.loop, on_timeout, NULL)))) {
        free(steal_pointer(&probe));
        return out_of_memory(err);
    }
    waiters_add(&probe->waiters, reply_status, request);
    if (!evtimer_pending(probe->timer, NULL))
        evtimer_add(probe->timer, &(struct timeval){.tv_sec = TIMEOUT_SECONDS});
    if (first) {
        probe->policy = policy_ref(sidecar.policy);
        worker_submit(ask_daemon, after_answer, probe);
    }
    return 0;
}

static json_t *describe_network(const struct policy_network *network)
{
    if (network->mode != NETWORK_LIST)
        return json_string(network->mode == NETWORK_HOST ? "host" : "none");
    return json_text_array(network->hosts.items, network->hosts.count);
}

static json_t *describe_profile(const struct policy_profile *profile)
{
    json_t *credentials = json_text_array(profile->credentials.items, profile->credentials.count);
    return json_pack("{ss sb so so}", "profile", profile->name, "exec", profile->exec, "network",
                     describe_network(&profile->network), "credentials", credentials);
}

static int handle_profiles(struct request *request, struct error *err UNUSED)
{
    json_t *items = json_array();
    for (size_t i = 0; i < sidecar.policy->profile_count; i++)
        if (caller_may_use_profile(request->caller, sidecar.policy->profiles[i].name))
            json_array_append_new(items, describe_profile(&sidecar.policy->profiles[i]));
    request_reply(request, json_pack("{so}", "items", items));
    return 0;
}

static void after_reload(void *request, json_t *holders, const struct error *err)
{
    if (err) {
        request_refuse(request, err);
        return;
    }
    json_t *unusable = json_array();
    for (const struct session *each = session_next(NULL); each; each = session_next(each))
        if (!each->closing && !session_profile(each, NULL))
            json_array_append_new(unusable, json_string(each->name));
    request_reply(request, json_pack("{sO so}", "holders", holders, "unusable", unusable));
}

static int handle_reload(struct request *request, struct error *err UNUSED)
{
    reload_policy(false, after_reload, request);
    return 0;
}

static const struct operation operations[] = {
    {"status", CALLER_ANY, NULL, handle_status},
    {"profile.list", CALLER_OUTSIDE, NULL, handle_profiles},
    {"policy.reload", CALLER_OWNER, NULL, handle_reload},
    {NULL},
};

const struct op_group workspace_op_group = {.operations = operations};
