/* The parts of the built-in policy that a policy file can extend. */
#pragma once

#include "policy/parse/loader.h"

/* The worktree that the real directory `dir` lies in, else `dir`. It lasts as long as the loader.
 */
const char *builtin_find_top(struct loader *loader, const char *dir);
/*
 * Adds the mounts for the directory `dir`, except at paths at which the policy has one, and the
 * rules that hide secrets.
 */
must_check int builtin_add(struct loader *loader, const char *dir, struct error *err);
