/* The HTTP and CONNECT proxy that is the only way out of a sandbox with a network list. */
#pragma once

#include "policy/policy.h"

/* Told, on any thread, of each refusal, and with two NULLs of a host's first admission. */
typedef void proxy_report_fn(const char *authority, const char *refusal, const char *hint);

/* Serves the clients of `listener`, each on a thread, for as long as the process lives. Its hints
 * differ under the `builtin` policy. */
_Noreturn void proxy_serve(int listener, const struct policy_network *network, bool builtin,
                           proxy_report_fn *report_host);
