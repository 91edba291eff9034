/*
 * A channel on the runner: its own connection to the sidecar, so that its streams and leases end
 * with it and its back-pressure holds up no other, and its events on their way to the hub.
 */
#pragma once

#include "runner/epoch.h"

struct runner_channel;

/* The channel of that number, if the hub lists it. It connects to the sidecar at its first use. */
struct runner_channel *channels_connect(struct runner_state *runner, int64_t number, json_t *client,
                                        struct error *err);
struct sidecar_socket *channels_socket(const struct runner_channel *channel);
/* Closes every channel whose number is not in the array, which may be NULL. */
void channels_keep(struct runner_state *runner, json_t *numbers);
