/* Removing and measuring a tree that a session filled. */
#pragma once

#include "base/cleanup.h"

/*
 * Removes `path` (relative to `dir`, or AT_FDCWD) and all below it, at any depth, with a few
 * descriptors, and whatever the modes of the caller's own directories. From the last component on
 * it follows no symlink and enters no mount (-EXDEV). It removes what it can, and returns the
 * first negative errno. A missing `path` is no error.
 */
int tree_remove(int dir, const char *path);
/*
 * The bytes that `path` and all below it take on their disk; a file counts once for each name. Sets
 * *is_whole, unless that is NULL, to whether all could be read.
 */
uint64_t tree_count_bytes(const char *path, bool *is_whole);
