/* What other commands need to know about drafts, cheaply. */
#pragma once

#include "base/error.h"

/*
 * 1 if the draft holds nothing or has been applied, else 0. `dir` is one mount's layer or the
 * session's "draft" folder, and may be missing. Any thread may call.
 */
must_check int draft_is_empty(const char *dir, struct error *err);
/* Whether a layer in the session's "draft" folder takes in the host's edits, or is half pinned. */
bool draft_follows_host(const char *dir);
/* That of a repository, a submodule or a linked worktree, which `git status` rewrites. */
bool draft_is_git_index(const char *dir, const char *name);
/* Whether any layer in that folder is pinned. */
bool draft_is_pinned(const char *dir);
