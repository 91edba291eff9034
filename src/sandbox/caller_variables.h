/*
 * The caller's variables that name files which a sandbox can get. A run keeps them, since a command
 * that is started from inside it descends from the sidecar, which has an older environment.
 */
#pragma once

#include "sandbox/spec.h"

#define SSH_AGENT_VARIABLE "SSH_AUTH_SOCK"

/* Adds NAME=VALUE for SSH_AGENT_VARIABLE and those for certificate authorities, where set. */
void caller_variables_collect(struct launch_spec *spec, struct launch_list *list);
