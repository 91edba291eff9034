/* The gate's functions that change a source, each with all of its checks and its audit record. */
#pragma once

#include "daemon/gate/gate.h"

/* names.c. A hidden name for a new file is -EACCES, like any other that is refused. */

/* A file with the type in `mode`. `target` is a symlink's, or NULL. */
must_check int gate_make(const struct call *call, const struct judged_path *dir, const char *name,
                         mode_t mode, const char *target);
/*
 * Creates and opens a regular file, and returns its descriptor. With a NULL `name` it has none
 * (O_TMPFILE), and *made becomes a copy of `dir`.
 */
must_check int gate_create(const struct call *call, const struct judged_path *dir, const char *name,
                           int flags, mode_t mode, struct judged_path *made,
                           struct source_file *file);
/* `fd` is the file at `old`, opened for NEED_WRITE. */
must_check int gate_link(const struct call *call, const struct judged_path *old, int fd,
                         mode_t mode, const struct judged_path *dir, const char *name);
must_check int gate_remove(const struct call *call, const struct judged_path *dir, const char *name,
                           bool is_dir);

/* rename.c. The call has the session to itself. 1 if either name was a directory's, else 0. */

must_check int gate_rename(const struct call *call, const struct judged_path *old_dir,
                           const char *old_name, const struct judged_path *new_dir,
                           const char *new_name, unsigned flags);

/* change.c: checks that no verdict expresses. Each records its refusal. */

/* Refuses the modes with which a file would run with its owner's or group's rights. */
must_check int change_check_mode(const struct call *call, const struct judged_path *judged,
                                 mode_t mode, const char *action);
must_check int change_check_charge(const struct call *call, const struct judged_path *judged,
                                   struct charge *charge, const struct quota_change *change,
                                   const char *action);
/* Refuses a session that has had its share of the daemon's descriptors. */
must_check int change_check_descriptors(const struct call *call, const struct judged_path *judged);
/* Before a file's content can be written: takes away its set-id bits and capabilities. */
must_check int change_drop_privileges(const struct call *call, const struct judged_path *judged,
                                      int fd, struct stat *st);
must_check int change_truncate(const struct call *call, const struct judged_path *judged, int fd,
                               off_t size);
