/* Telling a draft's committed changes from the others, without running a filter. */
#pragma once

#include "draft/review/commits/gitdir.h"

/*
 * Takes the fate FATE_CHOSEN from each change in `worktree` that `commit` has as it is in the
 * draft. The worktree must have a git directory. A change about which there is any doubt keeps its
 * fate. That a commit lacks a file says that its removal was committed only if `is_checked_out`.
 */
must_check int committed_cross_off(const struct gitdirs *all, const struct worktree *worktree,
                                   const struct object_id *commit, bool is_checked_out,
                                   struct error *err);
