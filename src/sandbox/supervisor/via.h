/* The credentials that have `via`: an sbxfs-via for each, and the sandbox's variables for it. */
#pragma once

#include "sandbox/supervisor/network.h"

/* How many ports they take in the sandbox's network namespace, from the first of its slot on. */
size_t via_port_count(const struct launch_spec *spec);
/*
 * Takes the keys out of the filled `env`, and puts placeholders and addresses in. With the host's
 * network it also starts the processes; else via_start() does, as a step of network_start().
 */
must_check int via_prepare(struct sandbox *box, struct error *err);
must_check int via_start(const struct sandbox_network *network, const struct sandbox *box,
                         struct error *err);
/* As network_child_ended(). */
const char *via_child_ended(pid_t pid);
/* Ends and reaps the processes, once they have reported the requests that are still under way. */
void via_stop(void);
