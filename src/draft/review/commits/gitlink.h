/* A submodule's commits that no ref of its own holds, but that a commit around it names. */
#pragma once

#include "draft/review/commits/gitdir.h"

/*
 * Once the refs of all git directories are read, adds one for each such commit that the host lacks.
 * It fails only for lack of memory: any other trouble becomes a ref with a `problem`.
 */
must_check int gitlinks_add_refs(const struct gitdirs *all);
