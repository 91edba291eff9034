#include "cli/policy/commands.h"

#include "cli/commands.h"

const struct command *const policy_commands[] = {
    &init_command, &check_command, &why_command, &learn_command, NULL,
};
