#include "cli/commands.h"

const struct command *const run_commands[] = {NULL};
