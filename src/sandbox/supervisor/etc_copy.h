/*
 * A copy of the settings that Debian packages have put in /etc, and that nobody has changed since.
 * What a package has shipped is as public as its files in /usr, while a password or a token is
 * always something that was added. dpkg's checksums tell the two apart.
 *
 * The copy lies in the workspace's state folder, and is made again after dpkg has run. Root's
 * workspaces share one in /run instead, if programs can run from there.
 */
#pragma once

#include "sandbox/supervisor/sandbox.h"

/*
 * The copy's path, which the caller frees. It lasts for as long as this process does. NULL on a
 * host without dpkg, and if no copy can be made. `is_wanted` gets each path relative to /etc.
 */
char *etc_copy_get(const struct sandbox *box, bool (*is_wanted)(const char *name));
