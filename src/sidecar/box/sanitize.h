/* Making what a job left in its outbox as safe to look at as a delivery, without copying it. */
#pragma once

/*
 * Leaves only the regular files below `path`, and the directories that lead to one. They become
 * private to their owner and readable, no file stays executable, and names that box/names.h
 * reserves get a number. It follows no symlink, even if the job is still changing the tree.
 */
void sanitize_tree(const char *path);
