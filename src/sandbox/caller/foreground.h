/* Running a sandboxed command in the foreground: relays its terminal, signals and job control. */
#pragma once

#include "sandbox/caller/client_run.h"
#include "sandbox/launch.h"

/*
 * Launches `spec` on this process's standard streams, and returns once it has ended. `meanwhile`,
 * which may be NULL, is called while the sandbox is built. The command starts only after it.
 */
must_check int foreground_run(const struct launch_spec *spec, struct client_run *run,
                              void (*meanwhile)(const struct plan *plan,
                                                const struct launch_spec *spec),
                              struct launch_event *ending, struct error *err);
