#include "cli/commands.h"

#include "cli/run/run.h"

const struct command *const run_commands[] = {&run_command, &doctor_command, NULL};
