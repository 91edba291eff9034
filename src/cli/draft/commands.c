#include "cli/commands.h"

const struct command *const draft_commands[] = {NULL};
