/* The commands that speak JSON to a session or the sidecar. */
#pragma once

#include "base/command.h"

extern const struct command ctl_command;
