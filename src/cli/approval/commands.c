#include "cli/commands.h"

const struct command *const approval_commands[] = {NULL};
