/* Standing in for a sandboxed command: its terminal, its signals and its job control. */
#pragma once

#include "cli/run/client_run.h"
#include "sandbox/launch.h"

/* Launches `spec` on this process's standard streams, and returns once it has ended. */
must_check int attend(const struct launch_spec *spec, struct client_run *run,
                      struct launch_event *ending, struct error *err);
