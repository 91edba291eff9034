/* Keeping git from having to read the placeholder of a tracked secret
 * (policy/builtin/placeholder.h). */
#pragma once

#include "sandbox/plan.h"

/*
 * Git reads a file, whatever its attributes, unless the time in its entry is older by the second
 * than the index; just after a clone it is not. It also reads a file whose owner the sandbox cannot
 * show. Reading a placeholder fails, and with it `git stash` and `git commit -a`.
 *
 * In those cases alone, this gives the entry the time 0 and the caller as its owner. The
 * placeholder follows suit. The real file does not, so the host's git compares its content the next
 * time. No secret is looked at. The index is written as the session would write it, so under a
 * draft it goes there. A failure is reported, and the run goes on.
 */
void git_index_prepare(const struct plan *plan);
