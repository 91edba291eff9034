#include "cli/commands.h"

const struct command *const request_commands[] = {NULL};
