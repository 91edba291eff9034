/* The commands that show and control a workspace. */
#pragma once

#include "base/command.h"
#include "ipc/client.h"

extern const struct command status_command, sessions_command, log_command, close_command,
    sync_command, serve_command, stop_command;

enum reach {
    REACH_RUNNING, /* only if it runs */
    REACH_USED,    /* start it, unless it has never stored anything */
    REACH_ANY,
};

/* Finds the workspace that -p names and connects. Where `reach` rules that out, *client is NULL. */
must_check int workspace_reach(const struct arguments *args, enum reach reach,
                               struct workspace *workspace, struct client **client,
                               struct error *err);
