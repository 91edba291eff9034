#include "cli/commands.h"

const struct command *const remote_commands[] = {NULL};
