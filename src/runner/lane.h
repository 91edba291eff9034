/*
 * A channel on the runner: its own connection to the sidecar, so that its streams and leases end
 * with it and its back-pressure holds up no other, and its events on their way to the hub.
 */
#pragma once

#include "runner/relay.h"

struct lane;

/* The lane of an open channel, connected at its first use. */
struct lane *lane_connect(struct relay *relay, int64_t channel, json_t *client, struct error *err);
struct pipe *lane_pipe(const struct lane *lane);
/* Closes every lane whose channel is not in the array, which may be NULL. */
void lanes_keep(struct relay *relay, json_t *channels);
