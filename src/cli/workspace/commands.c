#include "cli/workspace/commands.h"

#include "cli/commands.h"
#include "ipc/mounts.h"

const struct command *const workspace_commands[] = {
    &status_command, &sessions_command, &log_command,  &close_command,
    &sync_command,   &serve_command,    &stop_command, NULL,
};

int workspace_reach(const struct arguments *args, enum reach reach, struct workspace *workspace,
                    struct client **client, struct error *err)
{
    int result = workspace_locate(workspace, arguments_get(args, "policy"), NULL, err);
    if (result < 0 || (reach == REACH_USED && access(workspace->dir, F_OK) < 0))
        return result;
    *client =
        reach == REACH_RUNNING ? client_open_running(workspace, err) : client_open(workspace, err);
    if (*client)
        return 0;
    if (reach != REACH_RUNNING || err->number != ESRCH)
        return error_value(err->number);
    mounts_clear_dead(workspace->origin, NULL);
    return 0;
}
