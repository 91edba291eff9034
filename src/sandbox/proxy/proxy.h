/* The HTTP and CONNECT proxy that is the only way out of a sandbox with a network list. */
#pragma once

#include "policy/policy.h"

/*
 * Serves the clients of `listener`, each on a thread, for as long as the process lives. Refusals
 * and admitted hosts go to the socket `events`, each as a struct launch_event.
 */
_Noreturn void proxy_serve(int listener, const struct policy_network *network, int events);
