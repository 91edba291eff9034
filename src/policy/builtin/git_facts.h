/* What a loaded policy knows of git's files, for the daemon's checks. All paths are the host's. */
#pragma once

#include "git/config_check.h"
#include "policy/policy.h"

/* What `name` means to the repository at `git_dir`, apart from what its own config says. */
enum git_remote_use git_remote_use_of(const struct policy *policy, const char *git_dir,
                                      const char *name);
/* Whether the policy has found a .git file at `path`, and has made it read-only. */
bool git_protects_pointer(const struct policy *policy, const char *path);
