/* The runner: takes a hub's commands to a workspace's sidecar, and their outcome back. */
#pragma once

#include "ipc/workspace.h"
#include "runner/config.h"

/*
 * Returns 0 after SIGTERM or SIGINT, and after draining if the config asks for that. It fails if it
 * cannot start, or the hub shuts it out.
 */
must_check int runner_serve(const struct runner_config *config, const struct workspace *workspace,
                            struct error *err);
