/* What the built-in policy has to know of git. It reads git's files and runs nothing. */
#pragma once

#include "policy/parse/loader.h"

enum {
    GIT_CONFIG_SIZE_MAX = 16 << 20
};

struct git_dirs {
    const char *worktree;
    const char *dir;    /* its git directory */
    const char *common; /* the one with the objects; `dir`, except for a linked worktree */
    /*
     * The git directory is inside the worktree, or names it in turn. Without that, anyone who can
     * write a .git file could choose what is mounted.
     */
    bool confirmed;
    size_t hash_size; /* known only in a git_tracked_fn */
};

/* Whether there is a .git in `worktree` that leads to a directory. All paths are real ones. */
bool git_find(struct loader *loader, const char *worktree, struct git_dirs *out);
/* The unresolved path after `prefix` in the one-line file `name` in the real `dir`; or NULL. */
const char *git_read_pointer(struct loader *loader, const char *dir, const char *name,
                             const char *prefix);
/* The real path of the git directory that has the objects of `dir`. */
const char *git_common_dir(struct loader *loader, const char *dir);

typedef void git_tracked_fn(void *context, const struct git_dirs *repository, const char *path,
                            size_t length);
/*
 * Protects all that makes the host's git run code, in the user's settings, and in the repository at
 * `top` (NULL if there is none) and its submodules and worktrees. Calls `each` for every file that
 * it or a submodule tracks.
 */
must_check int git_protect(struct loader *loader, const char *top,
                           const struct git_dirs *repository, git_tracked_fn *each, void *context,
                           struct error *err);
