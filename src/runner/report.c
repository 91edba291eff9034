/* Finds out what this runner can really do. */
#include <string.h>

#include "http/loop.h"
#include "runner/commands.h"
#include "sandbox/probe.h"

void report_request(struct runner_state *runner)
{
    sidecar_socket_send(runner->sidecar,
                        json_pack("{s:s,s:s}", "id", OWN_ID "status", "op", "status"));
}

/* Returns false with the cause in `err`. */
static bool has_feature(const struct runner_state *runner, const char *name, struct error *err)
{
    const char *why_off = runner_config_why_off(runner->config, name);
    if (why_off)
        return error_set(err, ENOTSUP, "%s", why_off) >= 0;
    if (strcmp(name, FEATURE_CONFINEMENT) == 0)
        return sandbox_probe(err) == 0;
    error_set(err, ENOTSUP, "its workspace does not offer it");
    return protocol_lists(json_object_get(runner->status, "features"), name);
}

static json_t *make_report(const struct runner_state *runner, const json_t *items)
{
    json_t *features = json_object(), *causes = json_object();
    for (const char *const *name = protocol_features; *name; name++) {
        struct error err;
        bool on = has_feature(runner, *name, &err);
        json_object_set_new(features, *name, json_boolean(on));
        if (!on)
            json_object_set_new(causes, *name, json_text(err.message));
    }
    json_t *profiles = json_array(), *confined = json_array();
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i), *network = json_object_get(item, "network");
        const char *name = protocol_text(item, "profile");
        if (!protocol_lists(runner->config->profiles, name))
            continue;
        json_array_append_new(profiles, json_string(name));
        if (json_is_array(network) || strcmp(protocol_text(item, "network"), "none") == 0)
            json_array_append_new(confined, json_string(name));
    }
    return json_pack("{s:o,s:o,s:o,s:o,s:b}", "features", features, "causes", causes, "profiles",
                     profiles, "confined", confined, "draining", runner->drain.timer != NULL);
}

static void warn_of_missing_profiles(const struct runner_state *runner)
{
    const json_t *wanted = runner->config->profiles;
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        const char *name = json_string_value(json_array_get(wanted, i));
        if (!protocol_lists(json_object_get(runner->report, "profiles"), name))
            report("the policy has no profile %s, so it is not offered", name);
    }
}

static void take_profiles(struct runner_state *runner, const json_t *items)
{
    autojson json_t *fresh = make_report(runner, items);
    if (!fresh) {
        runner_reset(runner, "out of memory");
        return;
    }
    if (!json_equal(fresh, runner->report)) {
        json_decref(runner->report);
        runner->report = json_incref(fresh);
        runner->report_unsent = true;
        warn_of_missing_profiles(runner);
    }
    if (runner->connected) {
        loop_arm(runner->report_timer, runner->poll_ms);
        commands_send_results(runner);
    } else if (!runner->poll.transfer) {
        runner_greet(runner);
    }
}

/* A sidecar can be restarted. Another keeper means that somebody else started the workspace. */
static void note_keeper(struct runner_state *runner, const json_t *status)
{
    int64_t pid = json_get_integer(json_object_get(status, "keeper"), "pid");
    if (runner->keeper_pid && pid != runner->keeper_pid)
        runner->started_workspace = false;
    runner->keeper_pid = pid;
}

void report_take(struct runner_state *runner, json_t *reply)
{
    json_t *result = json_object_get(reply, "result");
    if (!json_get_bool(reply, "ok")) {
        runner_reset(runner, "the workspace is not ready: %s",
                     protocol_text(json_object_get(reply, "error"), "message"));
    } else if (strcmp(protocol_text(reply, "id"), OWN_ID "status") != 0) {
        take_profiles(runner, json_object_get(result, "items"));
    } else {
        note_keeper(runner, result);
        json_decref(runner->status);
        runner->status = json_incref(result);
        sidecar_socket_send(runner->sidecar,
                            json_pack("{s:s,s:s}", "id", OWN_ID "profiles", "op", "profile.list"));
    }
}
