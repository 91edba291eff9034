/* What operations that change a source have in common: their guards and their bookkeeping. */
#pragma once

#include "daemon/gate/charge.h"
#include "daemon/inode/entry.h"

/*
 * A rename is judged by what it moves, so no other session may change names between the look and
 * the move. A rename holds this alone; whatever makes a name shares it. It is taken after the
 * session's lock and before any quota's, and released by scope.
 */
pthread_rwlock_t *change_lock_names(const struct volume *volume, bool alone);
void change_unlock_names(pthread_rwlock_t **lock);
#define autonames __attribute__((cleanup(change_unlock_names), unused))

/*
 * Judges `name` as the place for a new file of the type in `mode`, and gives the source in which to
 * make it. A hidden name is -EACCES, like any other that is refused.
 */
must_check int change_new_name(const struct call *call, const struct parent_dir *parent,
                               const char *name, mode_t mode, const char *action,
                               struct judged_path *judged, struct source **source);
/* Refuses to remove, move or replace what rules or mounts depend on. */
must_check int change_check_unpinned(const struct call *call, const struct judged_path *judged,
                                     const char *action);
/* Refuses the modes with which a file would run with its owner's or group's rights. */
must_check int change_check_mode(const struct call *call, const struct judged_path *judged,
                                 mode_t mode, const char *action);
/* charge_check(), with a record of the refusal. */
must_check int change_check_charge(const struct call *call, const struct judged_path *judged,
                                   struct charge *charge, const struct quota_change *change,
                                   const char *action);

/* Before a file's content can be written: takes away its set-id bits and capabilities. */
must_check int change_drop_privileges(const struct call *call, const struct judged_path *judged,
                                      int fd, struct stat *st);
/* Under allow_other, a new file belongs to the user who made it, if the daemon can see to that. */
void change_give_to_caller(const struct call *call, const struct parent_dir *parent,
                           const struct judged_path *judged);
bool change_is_for_other_user(const struct call *call);
must_check int change_truncate(const struct call *call, const struct judged_path *judged, int fd,
                               off_t size);
