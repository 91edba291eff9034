/* Keeping git from having to read a tracked file that the built-in policy denies. */
#pragma once

#include "sidecar/plan.h"

/*
 * Git trusts a file's times only if they are older, by the second, than its index. Otherwise, as
 * just after a clone, it reads the file; and if that is denied, `git stash` and `git commit -a`
 * fail. In that case alone, this waits for the second to pass and has the host's git refresh the
 * index. The result is written as the session would write it, so under a draft it goes there.
 */
void git_index_settle(const struct plan *plan);
