#include "sandbox/caller/client_run.h"

#include <string.h>

#include "ipc/mounts.h"
#include "ipc/session_judge.h"
#include "sandbox/credentials.h"

struct client_run {
    void (*checkpoint_progress)(uint64_t waited_ms);
    struct client *client;
    json_t *answer; /* to run.begin; the plan's names point into it */
    json_t *report; /* sent ahead of the reply to run.finish, if that has to wait */
    struct grant grant;
    struct views views;
    char *first_mount;
    struct plan plan;
};

static json_t *begin_request(const struct client_run_options *options, json_t *grant)
{
    size_t count = 0;
    while (options->argv[count])
        count++;
    json_t *allow = options->allow.count
                        ? json_text_array(options->allow.items, options->allow.count)
                        : json_null();
    return json_pack("{ss sO sO* sO* so so so so so* sb ss* sO so sI}", "op", "run.begin",
                     "defaults", options->defaults, "rules", options->rules, "save", options->save,
                     "session", json_text(options->session), "profile", json_text(options->profile),
                     "allow", allow, "draft", options->draft ? json_true() : json_null(), "pin",
                     options->pin ? json_true() : NULL, "learn", options->learn, "io",
                     io_request_name(options->io), "grant", grant, "argv",
                     json_text_array((const char *const *)options->argv, count), "namespace",
                     (json_int_t)mounts_namespace());
}

static int take_event(void *context, const json_t *event, struct error *err UNUSED)
{
    struct client_run *run = context;
    if (run->checkpoint_progress && json_object_get(event, "waited_ms"))
        run->checkpoint_progress((uint64_t)json_get_integer(event, "waited_ms"));
    if (!run->report)
        run->report = json_incref(json_object_get(event, "report"));
    return 0;
}

/* Takes over `fields`. A sidecar that was restarted has taken the run over, and is asked again. */
static json_t *call(struct client_run *run, const char *op, json_t *fields, const int *fd,
                    struct error *err)
{
    autojson json_t *request = json_pack("{ss ss}", "op", op, "run", run->plan.run);
    if (json_object_update_new(request, fields) < 0)
        json_decref(steal_pointer(&request));
    struct client_options options = {.fd = fd, .on_event = take_event, .context = run};
    json_t *result = client_call_with(run->client, json_incref(request), &options, err);
    while (!result && err->number == ECONNRESET && client_reconnect(run->client, NULL) == 0)
        result = client_call_with(run->client, json_incref(request), &options, err);
    return result;
}

/* The sidecar's own mounts do not show in another mount namespace. */
static int find_view(struct client_run *run, struct error *err)
{
    const struct workspace *workspace = client_workspace(run->client);
    const char *mounted = json_get_string(run->answer, "view");
    const char *name = mounted ? mounted : run->plan.run;
    run->plan.views = &run->views;
    if (views_fill(&run->views, workspace->dir, name, json_get_string(run->answer, "cached_view"),
                   json_object_get(run->answer, "cached_parts")) < 0)
        return error_system(err, ENOMEM, "cannot prepare the run");
    if (mounted)
        return 0;
    autoclose int fd = mounts_make_view(run->views.plain, workspace->origin, err);
    if (fd < 0)
        return fd;
    autojson json_t *result = call(run, "run.mount", json_pack("{ss}", "view", name), &fd, err);
    if (result)
        return 0;
    close_fd(&fd);
    mounts_remove_view(run->views.plain);
    return -EIO;
}

static int fill_plan(struct client_run *run, const json_t *rules, struct error *err)
{
    const struct workspace *workspace = client_workspace(run->client);
    autopolicy struct policy *shared = workspace_restore_policy(workspace, err);
    struct policy *policy =
        shared ? session_policy_new(shared, json_object_get(rules, "overlay"), err) : NULL;
    if (!policy)
        return -EIO;
    const char *name = json_get_string(run->answer, "profile");
    const struct policy_profile *profile = policy_find_profile(policy, name);
    run->first_mount = grant_decode_path(json_object_get(run->answer, "first"));
    run->plan = (struct plan){
        .policy = policy,
        .profile = profile,
        .workspace = workspace->dir,
        .session_id = (uint64_t)json_get_integer(run->answer, "session_id"),
        .session = json_get_string(run->answer, "session"),
        .run = json_get_string(run->answer, "run"),
        .run_id = (uint64_t)json_get_integer(run->answer, "run_id"),
        .first_mount = run->first_mount,
        .extras = run->grant.extras,
        .extra_count = run->grant.extra_count,
        .presets = run->grant.presets,
        .publish = run->grant.publish,
        .grant = &run->grant,
        .tmp = run->grant.tmp,
    };
    if (!profile)
        return error_set(err, ENOENT, "the policy has just lost the profile %s", name);
    run->plan.network = run->grant.has_network ? run->grant.network : profile->network;
    if (plan_set_allow(&run->plan, json_object_get(run->answer, "allow")) < 0)
        return error_system(err, ENOMEM, "cannot prepare the run");
    return 0;
}

static int show_progress(void *context, const json_t *event, struct error *err UNUSED)
{
    const struct client_run_options *options = context;
    if (options->progress && json_object_get(event, "total"))
        options->progress((uint64_t)json_get_integer(event, "done"),
                          (uint64_t)json_get_integer(event, "total"));
    return 0;
}

struct client_run *client_run_begin(struct client *client, const struct client_run_options *options,
                                    json_t **defaults, struct error *err)
{
    autojson json_t *grant = grant_encode(&options->grant);
    struct client_run *run = grant ? calloc(1, sizeof *run) : NULL;
    if (!run) {
        error_system(err, ENOMEM, "cannot prepare the run");
        return NULL;
    }
    run->client = client;
    run->checkpoint_progress = options->checkpoint_progress;
    const struct client_options events = {.on_event = show_progress, .context = (void *)options};
    if (grant_decode(&run->grant, grant, err) == 0 &&
        (run->answer =
             client_call_afresh_with(client, begin_request(options, grant), &events, err)) &&
        !(*defaults = json_incref(json_object_get(run->answer, "defaults"))) &&
        fill_plan(run, options->rules, err) == 0 && find_view(run, err) == 0)
        return run;
    client_run_free(run);
    return NULL;
}

const struct plan *client_run_plan(const struct client_run *run)
{
    return &run->plan;
}

const char *client_run_notice(const struct client_run *run)
{
    const char *for_person = json_get_string(run->answer, "terminal_notice");
    return for_person && isatty(STDERR_FILENO) ? for_person
                                               : json_get_string(run->answer, "notice");
}

const char *client_run_io_notice(const struct client_run *run)
{
    return json_get_string(run->answer, "io_notice");
}

void client_run_started(struct client_run *run, int pidfd)
{
    struct error err;
    json_decref(call(run, "run.started", json_object(), &pidfd, &err));
}

void client_run_record(struct client_run *run, const struct sandbox_denial *denial)
{
    struct error err;
    json_t *fields =
        json_pack("{ss so so so}", "action", denial->action, "target", json_text(denial->target),
                  "reason", json_text(denial->reason), "hint", json_text(denial->hint));
    json_decref(call(run, "run.record", fields, NULL, &err));
}

void client_run_record_request(struct client_run *run, const char *path, const char *detail)
{
    struct error err;
    json_t *fields = json_pack("{so so}", "path", json_text(path), "detail", json_text(detail));
    json_decref(call(run, "run.requested", fields, NULL, &err));
}

int client_run_share_credentials(struct client_run *run, const struct launch_list *list,
                                 struct error *err)
{
    if (list->count == 0)
        return 0;
    json_t *fields = json_pack("{so}", "credentials", launch_credentials_encode(list, true));
    autojson json_t *result = call(run, "run.credentials", fields, NULL, err);
    return result ? 0 : -EIO;
}

/*
 * For a sidecar that died while it closed the run's session. Whether the session is gone. Only ask
 * once the run is: the close would wait for this process to let go of it.
 */
static bool close_session(struct client_run *run)
{
    struct error err;
    json_t *request = json_pack("{ss ss}", "op", "session.close", "session", run->plan.session);
    autojson json_t *closed = client_call_afresh(run->client, request, &err);
    return closed || strcmp(err.code, "session_not_found") == 0;
}

json_t *client_run_finish(struct client_run *run, int exit_code, const char *reason, bool lingers,
                          struct error *err)
{
    json_t *fields =
        json_pack("{si ss sb}", "exit_code", exit_code, "reason", reason, "lingers", lingers);
    autojson json_t *result = call(run, "run.finish", fields, NULL, err);
    if (!run->report)
        return json_incref(result);
    if (result ? !json_object_get(result, "draft") : close_session(run))
        json_object_del(run->report, "draft");
    return json_incref(run->report);
}

void client_run_free(struct client_run *run)
{
    if (!run)
        return;
    policy_unref(run->plan.policy);
    free((void *)run->plan.allow);
    grant_free(&run->grant);
    json_decref(run->answer);
    json_decref(run->report);
    views_clear(&run->views);
    free(run->first_mount);
    free(run);
}
