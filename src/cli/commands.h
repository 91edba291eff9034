/* The commands of `sbxfs`, in the groups that --help shows. Each list ends with NULL. */
#pragma once

#include "base/command.h"

extern const struct command init_command, check_command, why_command, learn_command, ctl_command;
extern const struct command presets_command, agent_command;

extern const struct command *const workspace_commands[];
extern const struct command *const draft_commands[];
extern const struct command *const approval_commands[];
extern const struct command *const request_commands[];
extern const struct command *const box_commands[];
extern const struct command *const remote_commands[];
extern const struct command *const shell_commands[];

struct command_group {
    const char *title; /* NULL ends the table */
    const struct command *const *commands;
};

extern const struct command_group command_groups[];
