/* This process's user namespace, and its capabilities there. */
#pragma once

#include <linux/capability.h>

#include "base/cleanup.h"

/* Only in the machine's own namespace does a capability count for the whole machine. */
bool userns_is_initial(void);
/*
 * Moves a process with one thread to a new user namespace that maps only its own user and group,
 * and to the other new namespaces in `flags`. It has every capability there until it runs a
 * program. After a failure it may be in a namespace that maps nothing.
 */
must_check int userns_enter(int flags);

bool userns_has_capability(int capability);
/* Whether a setuid program that this process runs would get the capability. */
bool userns_setuid_gives(int capability);
/* Drops all others, and passes this one on to the programs that it runs. */
must_check int userns_keep_capability(int capability);
/* This thread's programs no longer get the capability. 1 if they would have, or 0. */
must_check int userns_withhold(int capability);
/* Takes that back. */
int userns_pass_on(int capability);
must_check int userns_drop_capabilities(void);
