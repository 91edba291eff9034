/* The commands of this directory. */
#pragma once

#include "base/command.h"

extern const struct command run_command, doctor_command;
