/* The paths from which git's settings make it run code. */
#pragma once

#include <stdbool.h>

enum git_path_kind {
    GIT_PATH_PROGRAM,
    GIT_PATH_HOOKS,   /* a directory of them */
    GIT_PATH_MODULE,  /* a submodule's git directory */
    GIT_PATH_INCLUDE, /* more settings */
};

/*
 * `path` lasts only for the call, and may start with "~" or "~USER". If it is relative, it starts
 * at the directory in which git runs its commands, or for an include at that of the including file.
 * False ends the search.
 */
typedef bool git_path_fn(void *context, enum git_path_kind kind, const char *path);

/* Calls `each` for every such path of one setting, as git_setting_fn gets it. 0 or -ENOMEM. */
int git_setting_paths(const char *section, const char *key, const char *value, git_path_fn *each,
                      void *context);
