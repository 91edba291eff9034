/*
 * Where this process may make control groups. Version 2 has three rules for that: only one manager
 * writes to a part of the tree, a group with processes cannot give controllers to children, and a
 * sandbox must not get out of the limits that its caller is under.
 */
#pragma once

#include "base/error.h"

/* The child of a delegated group to which that group's own processes are moved. */
#define CGROUP_LEAF "sbxfs-main"

/*
 * The directory of this process's group in the hierarchy that has `controller`, or NULL if none is
 * mounted. A NULL `controller` asks for version 2, and `unified` tells whether it is that.
 * The caller frees the result.
 */
char *cgroup_find_own(const char *controller, bool *unified);

/*
 * The version 2 directory in which to make groups, which the caller frees. It may move the
 * processes of a delegated group to CGROUP_LEAF, or this process to a new scope of systemd.
 */
char *cgroup_prepare_parent(struct error *err);
