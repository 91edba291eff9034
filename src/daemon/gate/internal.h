/* What the gate's files share. No file outside this folder may include it. */
#pragma once

#include "base/source.h"
#include "daemon/gate/change.h"

/* gate.c: gate_check(), for no more than the call has declared. */
must_check int gate_admit(const struct call *call, const struct judged_path *judged, enum need need,
                          const char *action);
/* gate_admit(), and then the source in which judged->path lies. */
must_check int gate_source(const struct call *call, const struct judged_path *judged,
                           enum need need, const char *action, struct source **source);

/* record.c: records that the verdict refuses `need`, and why. */
void gate_record_verdict(const struct call *call, const struct judged_path *judged, enum need need,
                         const char *action);
/* record.c: a denial with the key that raises the quota `exceeded`. Returns -`number`. */
int gate_refuse_over_quota(const struct call *call, const struct judged_path *judged,
                           const struct quota *exceeded, int number, const char *action,
                           const char *reason);
/* Returns `result`, a source's answer. Records a denial if a draft had no room for its copy. */
must_check int gate_explain_copy(const struct call *call, const struct judged_path *judged,
                                 int result, const char *action);

/* source_facts.c: what removing the file gives back, if `charge` counts any. It points to `st`. */
struct quota_change gate_refund(const struct charge *charge, struct source *source,
                                const char *path, struct stat *st);

/* change.c */

/*
 * A rename is judged by what it moves, so no other session may change names between the look and
 * the move. A rename holds this lock alone; whatever makes a name shares it. Released by scope.
 */
pthread_rwlock_t *change_lock_names(const struct volume *volume, bool alone);
void change_unlock_names(pthread_rwlock_t **lock);
#define autonames __attribute__((cleanup(change_unlock_names), unused))

/* Judges `name` as the place for a new file of the type in `mode`, and gives its source. */
must_check int change_new_name(const struct call *call, const struct judged_path *dir,
                               const char *name, mode_t mode, const char *action,
                               struct judged_path *judged, struct source **source);
/* Its two steps. `judging` is what the first has returned. */
must_check int change_judge_new_name(const struct call *call, const struct judged_path *dir,
                                     const char *name, mode_t mode, const char *action,
                                     struct judged_path *judged);
must_check int change_admit_new_name(const struct call *call, int judging, mode_t mode,
                                     const char *action, const struct judged_path *judged,
                                     struct source **source);
/* gate_remove(), for what has been judged. */
must_check int change_remove_name(const struct call *call, const struct judged_path *gone,
                                  bool is_dir);
/* Refuses to remove, move or replace what rules or mounts depend on. */
must_check int change_check_movable(const struct call *call, const struct judged_path *judged,
                                    const char *action);
