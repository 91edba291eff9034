/*
 * `sbxfs runner --check`. The runner's event loop answers each connection to a local socket with
 * one line: empty if it is ready, and else the reason why not.
 */
#pragma once

#include "base/error.h"

struct runner_state;

/* The socket replaces that of an earlier process, as the runner itself does at the hub. */
must_check int probe_listen(struct runner_state *runner, struct error *err);
void probe_close(struct runner_state *runner);

/* Whether the runner of that name answers, and with `ready`, whether it can take new work. */
must_check int probe_ask(const char *id, bool ready, struct error *err);
