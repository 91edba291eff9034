/* Standing in for a sandboxed command: its terminal, its signals and its job control. */
#pragma once

#include "sandbox/launch.h"
#include "sidecar/client_run.h"

/* Launches `spec` on this process's standard streams, and returns once it has ended. */
must_check int attend(const struct launch_spec *spec, struct client_run *run,
                      struct launch_event *ending, struct error *err);
