/* The commands that write, check and explain policies. */
#pragma once

#include "base/command.h"

extern const struct command init_command, check_command, why_command, learn_command;
