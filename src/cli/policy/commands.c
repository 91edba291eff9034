#include "cli/commands.h"

const struct command *const policy_commands[] = {NULL};
