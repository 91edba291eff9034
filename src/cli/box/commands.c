#include "cli/commands.h"

const struct command *const box_commands[] = {NULL};
