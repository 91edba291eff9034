/* The self-test of sandboxes and their network confinement. */
#pragma once

#include "base/error.h"

/*
 * Starts a real sandbox with an empty network list, and succeeds only if a process in it has no
 * interface but a loopback of its own, and is refused by the proxy. It needs no workspace, blocks
 * for some milliseconds, and remembers nothing. Any thread may call.
 */
must_check int sandbox_probe(struct error *err);
