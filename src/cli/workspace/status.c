#include "cli/workspace/commands.h"
#include "cli/workspace/output.h"
#include "sidecar/box/undelivered.h"

static json_t *describe_stopped(const struct workspace *workspace)
{
    return json_pack("{sb ss ss s[] sn sn so sb so}", "available", false, "cause",
                     "the workspace is not running", "version", PACKAGE_VERSION, "features",
                     "limit", "remaining", "policy", json_text(workspace->origin), "builtin",
                     workspace->builtin, "state", json_text(workspace->dir));
}

static void print_daemon(const json_t *daemon)
{
    const json_t *passthrough = json_object_get(daemon, "passthrough");
    output_line("daemon:    pid %lld, %lld bare mounts, %lld cached inodes, %lld open files%s",
                json_get_integer(daemon, "pid"), json_get_integer(daemon, "mounts"),
                json_get_integer(daemon, "inodes"), json_get_integer(daemon, "open_files"),
                json_is_true(passthrough)    ? ", passthrough"
                : json_is_false(passthrough) ? ", no passthrough"
                                             : "");
    if (json_get_integer(daemon, "unwatched") > 0)
        output_line("watches:   none left for %lld directories; raise fs.inotify.max_user_watches",
                    json_get_integer(daemon, "unwatched"));
    if (json_get_bool(daemon, "memory_in_use"))
        output_line("memory:    a memory mount holds files, which `sbxfs stop` would drop");
}

static void print_status(const json_t *status)
{
    output_line("policy:    %s%s%s", json_get_bool(status, "builtin") ? "built in, for " : "",
                output_text(status, "policy"),
                json_get_bool(status, "policy_changed") ? " (changed since it was loaded)" : "");
    output_line("state:     %s", output_text(status, "state"));
    const json_t *undelivered = json_object_get(status, "undelivered");
    for (size_t i = 0; i < json_array_size(undelivered); i++)
        output_line("results:   not delivered, kept in %s",
                    json_string_value(json_array_get(undelivered, i)));
    if (!json_get_bool(status, "running")) {
        output_line("status:    not running");
        return;
    }
    output_line("status:    %s%s", json_get_bool(status, "available") ? "running" : "unavailable: ",
                output_text(status, "cause"));
    output_line("sessions:  %lld, with %lld commands running", json_get_integer(status, "sessions"),
                json_get_integer(status, "jobs"));
    if (json_get_integer(status, "cached_jobs") > 0)
        output_line("io:        cached for %lld of those commands",
                    json_get_integer(status, "cached_jobs"));
    if (json_is_integer(json_object_get(status, "remaining")))
        output_line("boxes:     room for %lld of %lld", json_get_integer(status, "remaining"),
                    json_get_integer(status, "limit"));
    if (json_is_object(json_object_get(status, "daemon")))
        print_daemon(json_object_get(status, "daemon"));
    output_line("sidecar:   pid %lld", json_get_integer(json_object_get(status, "sidecar"), "pid"));
}

static int status_main(const struct arguments *args)
{
    struct error err;
    autoworkspace struct workspace workspace = {0};
    autoclient struct client *client = NULL;
    if (workspace_reach(args, REACH_RUNNING, &workspace, &client, &err) < 0)
        return command_fail(&err);
    autojson json_t *status =
        client ? client_call_afresh(client, json_pack("{ss}", "op", "status"), &err)
               : describe_stopped(&workspace);
    if (!status && !client)
        error_system(&err, ENOMEM, "cannot describe the workspace");
    if (!status)
        return command_fail(&err);
    json_object_set_new(status, "running", json_boolean(client));
    json_object_set_new(status, "undelivered", undelivered_list(workspace.dir));
    if (arguments_get(args, "json"))
        output_json(status);
    else
        print_status(status);
    return client && !json_get_bool(status, "available") ? EXIT_REFUSED : 0;
}

const struct command status_command = {
    .name = "status",
    .summary = "show whether a workspace runs, and what it holds",
    .details = "It does not start the workspace. Exits 1 if that runs but cannot take work.",
    .flags = (const struct flag[]){FLAG_POLICY, FLAG_JSON, {NULL}},
    .main = status_main,
};
