/*
 * `sbxfs runner --check`. A runner listens on no socket, so the probe uses two named pipes. The
 * runner's event loop answers a byte on one with a line on the other: empty if it is ready, and
 * else the reason why not.
 */
#pragma once

#include "base/error.h"

struct runner_state;

/* The pipes are shared with an earlier process, which still answers if this one fails to start. */
must_check int probe_open(struct runner_state *runner, struct error *err);
void probe_close(struct runner_state *runner);

/* Whether the runner of that name answers, and with `ready`, whether it can take new work. */
must_check int probe_ask(const char *id, bool ready, struct error *err);
