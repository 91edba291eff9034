#include "cli/commands.h"

#include "cli/run/run.h"

const struct command_group command_groups[] = {
    {"Run", (const struct command *const[]){&run_command, &agent_command, &doctor_command, NULL}},
    {"Policy", (const struct command *const[]){&init_command, &check_command, &why_command,
                                               &learn_command, &presets_command, NULL}},
    {"Workspace", workspace_commands},
    {"Drafts", draft_commands},
    {"Approvals and live policy", approval_commands},
    {"Programs and agents", request_commands},
    {"Inside a run", box_commands},
    {"Other machines", remote_commands},
    {"Shells", shell_commands},
    {0},
};
