/*
 * Reaching one's own files whatever their modes, without privileges and without changing them:
 * in a user namespace that maps only its creator, capabilities cover that user's files.
 */
#pragma once

#include "base/cleanup.h"

/*
 * For a process with one thread, after an EACCES. True if it gained something, so that trying again
 * may help. Other users' files then appear to belong to nobody. It keeps errno.
 */
bool owner_override_modes(void);
/* Opens the O_PATH descriptor `fd` for reading. Any thread may call. */
must_check int owner_reopen(int fd);
