/*
 * The files that have a guard in their verdict (policy/match/verdict.h). They are read-only, and
 * these functions are the only exceptions: each allows one step that git takes, after checking it.
 */
#pragma once

#include "daemon/gate/gate.h"

/* guard_config.c: git writes a new config as config.lock, and renames that over the old one. */

/* Lets the creation of `judged` with open(2)'s `flags` pass, if it is one that git makes. */
void guard_admit_creation(struct judged_path *judged, int flags);
/* After such a creation, which gave `fd`. On failure the file is removed again. */
must_check int guard_note_creation(const struct call *call, struct judged_path *made, int fd);
/* Lets a change pass to a lock that the caller reaches through the descriptor that made it. */
void guard_admit_new_lock(struct judged_path *judged);
must_check int guard_remove(const struct call *call, struct judged_path *gone);
/* In place of the rename of `lock`, with the lock on names held alone. */
must_check int guard_install(const struct call *call, struct judged_path *lock,
                             struct judged_path *config);

/* guard_module.c: git clones a submodule into .git/modules, and points a .git file at that. */

/* Whether this is the symlink, or the chmod, with which git tries out a git directory. */
bool guard_is_trial_symlink(const struct call *call, const struct judged_path *dir,
                            const char *name, const char *target);
/* Returns a descriptor for that chmod; -EPERM, with no record, for any other. */
must_check int guard_open_for_trial_mode(const struct call *call, struct judged_path *judged,
                                         mode_t mode, struct source_file *file);
/* Whether `dir`, which is in `parent`, could hold a submodule's git directory or lie in one. */
bool guard_may_hold_modules(const struct call *call, const struct judged_path *parent,
                            const struct judged_path *dir);
/*
 * Empties the .git file of a submodule that is still being cloned, and returns a descriptor that
 * only guard_write_pointer() may write. -EPERM, with no record, for any other file.
 */
must_check int guard_reopen_pointer(const struct call *call, struct judged_path *judged,
                                    struct source_file *file);
/* Gives such a file, or a new one, its whole content. If that is refused, the file is removed. */
must_check int guard_write_pointer(const struct call *call, const struct judged_path *opened,
                                   int fd, const char *data, size_t size);

/* new_modules.c: the submodules that sessions have cloned since the policy was loaded. */

/* Restricts the verdict as the next policy will. It does no I/O. */
void new_modules_judge(struct judged_path *judged);
/* After a reload: forgets those that the session's policy now protects. */
void new_modules_forget_known(const struct session *session);
