#include "cli/commands.h"

const struct command_group command_groups[] = {
    {"Run", run_commands},
    {"Policy", policy_commands},
    {"Workspace", workspace_commands},
    {"Drafts", draft_commands},
    {"Approvals and live policy", approval_commands},
    {"Programs and agents", request_commands},
    {"Inside a run", box_commands},
    {"Other machines", remote_commands},
    {"Shells", shell_commands},
    {0},
};
