/*
 * Letting the work under way finish before the runner leaves. The runner only reports that it is
 * draining. Refusing new work is left to the hub, which alone knows whether a command that it
 * delivers has started in an earlier epoch.
 */
#pragma once

#include "runner/epoch.h"

#define DRAIN_ID OWN_ID "drain"

/* The loop is broken once the runner is idle, or its time is up. */
must_check int drain_begin(struct runner_state *runner, struct error *err);
/* Takes the sidecar's reply with DRAIN_ID. */
void drain_take_status(struct runner_state *runner, const json_t *reply);
