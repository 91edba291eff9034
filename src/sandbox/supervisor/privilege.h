/* What root has to do besides, so that a sandbox is as tight as an ordinary user's. */
#pragma once

#include "sandbox/supervisor/sandbox.h"
#include "sandbox/user.h"

/* In the process that is about to become bubblewrap. It gets a mount namespace of its own. */
must_check int privilege_prepare(const struct sandbox *box, struct error *err);
/*
 * Empties that namespace, which would otherwise keep every mount of the host busy. `bubblewrap` is
 * an unreaped child that has built its sandbox, and so cannot be in the host's namespace.
 */
void privilege_release_mounts(pid_t bubblewrap);
