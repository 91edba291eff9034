/* A control group that limits one sandbox's memory or processes, under version 1 or 2. */
#pragma once

#include "base/error.h"

enum cgroup_controller {
    CGROUP_MEMORY,
    CGROUP_PIDS,
    CGROUP_CONTROLLERS,
};

struct cgroup;

/*
 * A limit of 0 is none. It fails, saying what the host lacks, if a limit cannot be enforced. It
 * also removes the groups that killed launches left, and may move the caller (cgroup_parent.h).
 */
struct cgroup *cgroup_create(const uint64_t limits[CGROUP_CONTROLLERS], struct error *err);
/* Moves the calling process in. */
must_check int cgroup_join(const struct cgroup *cgroup, struct error *err);
/* Whether the limit has killed a process, or refused one. */
bool cgroup_was_hit(const struct cgroup *cgroup, enum cgroup_controller controller);
/* Its processes must be gone. Accepts NULL. */
void cgroup_remove(struct cgroup *cgroup);
