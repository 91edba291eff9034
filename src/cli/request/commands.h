/* The commands of this directory. */
#pragma once

#include "base/command.h"

extern const struct command ctl_command;
