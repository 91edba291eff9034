/* Taking on a session's user for good. The calling process must have one thread. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Becomes that user, with no other group. */
must_check int privilege_become(uid_t uid, gid_t gid, struct error *err);
/* Keeps no more power over files than a command of that user has: no capability, even as root. */
must_check int privilege_drop_to(uid_t uid, gid_t gid, struct error *err);
