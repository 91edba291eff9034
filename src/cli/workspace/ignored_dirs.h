/*
 * Which directories of a workspace the host's git ignores. Git is asked about many at once, and its
 * answers are kept. Whatever it cannot answer counts as not ignored. Paths are the workspace's.
 */
#pragma once

#include "ipc/workspace.h"

struct ignored_dirs;

/* NULL if the policy in force cannot be read. The other calls accept that. */
struct ignored_dirs *ignored_dirs_new(const struct workspace *workspace);
void ignored_dirs_free(struct ignored_dirs *dirs);

/* Notes the directories above `path`, for the next ignored_dirs_ask(). */
void ignored_dirs_want(struct ignored_dirs *dirs, const char *path);
void ignored_dirs_ask(struct ignored_dirs *dirs);
/* The length of the path of the outermost ignored directory above `path`, or 0. */
size_t ignored_dirs_find(const struct ignored_dirs *dirs, const char *path);
