#include "cli/commands.h"

const struct command *const workspace_commands[] = {NULL};
