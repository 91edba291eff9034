/* sbxfs serve, stop and sync. */
#include "cli/workspace/commands.h"
#include "ipc/keeper_client.h"
#include "ipc/review_program.h"

static const struct flag flags[] = {FLAG_POLICY, {0}};

static int serve_or_stop_main(const struct arguments *args)
{
    struct error err;
    autoworkspace struct workspace workspace = {0};
    if (workspace_locate(&workspace, arguments_get(args, "policy"), NULL, &err) < 0)
        return command_fail(&err);
    draft_recover(workspace.dir);
    int result = args->command == &serve_command ? keeper_serve(&workspace, &err)
                                                 : keeper_stop(&workspace, &err);
    return result < 0 ? command_fail(&err) : 0;
}

static int sync_main(const struct arguments *args)
{
    struct error err;
    autoworkspace struct workspace workspace = {0};
    autoclient struct client *client = NULL;
    if (workspace_reach(args, REACH_RUNNING, &workspace, &client, &err) < 0)
        return command_fail(&err);
    /* A workspace that does not run has no caches. */
    if (!client)
        return 0;
    autojson json_t *result = client_call_afresh(client, json_pack("{ss}", "op", "sync"), &err);
    const json_t *notices = json_object_get(result, "notices");
    for (size_t i = 0; i < json_array_size(notices); i++)
        report("%s", json_string_value(json_array_get(notices, i)));
    return result ? 0 : command_fail(&err);
}

const struct command serve_command = {
    .name = "serve",
    .summary = "serve a workspace in the foreground",
    .details = "Other commands start a workspace when they need it, and it ends after a minute\n"
               "of idleness. This one stays until SIGTERM, Ctrl-C or `sbxfs stop`.",
    .flags = flags,
    .main = serve_or_stop_main,
};

const struct command stop_command = {
    .name = "stop",
    .summary = "stop a workspace, and wait until it has ended",
    .details = "Running commands are killed, its mounts go, and its memory mounts are emptied.\n"
               "Sessions, drafts and the audit log stay.",
    .flags = flags,
    .main = serve_or_stop_main,
};

const struct command sync_command = {
    .name = "sync",
    .summary = "wait until the host's changes show in every session",
    .flags = flags,
    .main = sync_main,
};
