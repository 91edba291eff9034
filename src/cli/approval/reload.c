/* sbxfs reload, and its report on the files that stay open. */
#include "cli/approval/approval.h"
#include "ipc/holders.h"

static char *describe(const json_t *holder)
{
    const char *session = output_text(holder, "session"), *path = output_text(holder, "path");
    if (json_get_bool(holder, "stopped"))
        return text_format("stopped a command of session %s, which held %s open", session, path);
    const json_t *pids = json_object_get(holder, "pids");
    struct buffer line = {0};
    buffer_printf(&line,
                  "%s stays open in session %s with its old access; to cut that off, end process%s",
                  path, session, json_array_size(pids) > 1 ? "es" : "");
    for (size_t i = 0; i < json_array_size(pids); i++)
        buffer_printf(&line, " %lld", json_integer_value(json_array_get(pids, i)));
    return buffer_steal(&line);
}

void holders_report(const json_t *holders)
{
    autojson json_t *said = json_object();
    for (size_t i = 0; i < json_array_size(holders); i++) {
        autofree char *line = describe(json_array_get(holders, i));
        if (!line || json_object_get(said, line))
            continue;
        json_object_set_new(said, line, json_true());
        report("%s", line);
    }
}

/* A workspace reads its policy when it starts, so all that is left to do is to check it. */
static json_t *check_only(const struct workspace *workspace, struct error *err)
{
    struct policy *policy = workspace_load_policy(workspace, err);
    policy_unref(policy);
    return policy ? json_pack("{s[] s[] sb}", "holders", "unusable", "running", false) : NULL;
}

static json_t *reload(const struct workspace *workspace, struct error *err)
{
    autoclient struct client *client = client_open_running(workspace, err);
    if (!client)
        return err->number == ESRCH ? check_only(workspace, err) : NULL;
    json_t *result = client_call(client, json_pack("{ss}", "op", "policy.reload"), err);
    if (result)
        json_object_set_new(result, "running", json_true());
    else if (err->number != ECONNRESET)
        error_set(err, err->number, "%s; the policy in force has not changed", err->message);
    return result;
}

static int reload_main(const struct arguments *args)
{
    if (approval_refuse_inside(args))
        return EXIT_REFUSED;
    struct error err;
    autoworkspace struct workspace workspace = {0};
    if (workspace_locate(&workspace, arguments_get(args, "policy"), NULL, &err) < 0)
        return command_fail(&err);
    autojson json_t *result = reload(&workspace, &err);
    if (!result)
        return command_fail(&err);
    holders_add_pids(json_object_get(result, "holders"));
    if (arguments_get(args, "json")) {
        output_json(result);
        return 0;
    }
    if (json_is_false(json_object_get(result, "running")))
        report("the workspace is not running; it will start with this policy");
    holders_report(json_object_get(result, "holders"));
    const json_t *unusable = json_object_get(result, "unusable");
    for (size_t i = 0; i < json_array_size(unusable); i++)
        report("the profile of session %s is gone, so the session is refused everything",
               json_string_value(json_array_get(unusable, i)));
    return 0;
}

const struct command reload_command = {
    .name = "reload",
    .summary = "apply a changed policy to the running sessions",
    .details = "A bad policy changes nothing. A sandbox that holds a file which cannot be taken\n"
               "from it is stopped; other holders are named. See sbxfs-approvals(7).",
    .flags = (const struct flag[]){FLAG_POLICY, FLAG_JSON, {NULL}},
    .main = reload_main,
};
