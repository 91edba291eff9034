/* What the files behind daemon/gate/guard.h share. */
#pragma once

#include "daemon/gate/guard.h"
#include "daemon/gate/internal.h"
#include "git/config_check.h"

static inline void guard_lift(struct judged_path *judged)
{
    judged->verdict.level = VERDICT_WRITE;
    judged->verdict.immovable = false;
}

static inline bool guard_is_config(const struct judged_path *judged)
{
    return judged->verdict.guard == GUARD_CONFIG || judged->verdict.guard == GUARD_MODULE_CONFIG;
}

/* guard_files.c */

/* The caller frees it. */
char *guard_host_path(const struct judged_path *judged);
/*
 * Judges a host path by the policy alone, in `near` if that shows it and else in a mount. It is
 * hidden if none does. `near` may be NULL.
 */
struct judged_path guard_locate(const struct session *session, struct volume *near,
                                const char *host_path, bool is_dir);
/* Appends the content of a regular file. A symlink on the way is an error. */
must_check int guard_read(struct source *source, const char *path, struct buffer *text,
                          struct stat *st);
/* A config and its text. One that is missing is empty, and has no st_mode. */
struct stored_config {
    struct buffer text;
    struct gitconfig config;
    struct stat st;
};
must_check int stored_config_read(struct source *source, const char *path,
                                  struct stored_config *stored, struct error *err);
void stored_config_free(struct stored_config *stored);
#define autostored AUTO(stored_config_free)
/* Replaces a file by one that no session has ever had open, with the mode and owner of `model`. */
must_check int guard_replace(const struct call *call, const struct judged_path *judged,
                             const struct buffer *text, const struct stat *model);

/* guard_module.c */

/* Whether `git_dir`'s core.worktree may be `value`. `near` shows `git_dir`, a host path. */
bool guard_is_own_worktree(const struct call *call, struct volume *near, const char *git_dir,
                           const char *value);
/* Before that is stored: keeps the worktree and its .git file as they are from now on. */
must_check int guard_fix_worktree(const struct call *call, struct volume *near, const char *git_dir,
                                  const char *value);
/* Whether the .git file `judged` leads to no finished submodule. */
bool guard_pointer_is_unfinished(const struct call *call, const struct judged_path *judged);

/* new_modules.c */

/* `pointer` is the host path of its .git file. */
must_check int new_modules_add(const char *pointer);
