/*
 * Saving a --write file by rename. The file hangs in a save directory (volume_save_dir), which is
 * the session's own, so the names that a program makes beside it never reach the host. A rename
 * over the file copies the content to the host, and at most makes the host's file private. A rename
 * or removal only makes the file absent for the run: the host keeps it until there is a new one.
 *
 * The rules of daemon/gate/gate.h hold here too.
 */
#pragma once

#include "daemon/gate/gate.h"

/* Whether `name` in `dir` is such a file, be it absent or not. */
bool save_is_file(const struct call *call, const struct judged_path *dir, const char *name);

/*
 * A rename of which either name is such a file. The call has the session to itself. Returns a
 * descriptor of the copy, open for reading and writing, which is at *made.
 */
must_check int save_rename(const struct call *call, const struct judged_path *old_dir,
                           const char *old_name, const struct judged_path *new_dir,
                           const char *new_name, unsigned flags, struct judged_path *made);
/* gate_create() and gate_remove() for such a file. */
must_check int save_create(const struct call *call, const struct judged_path *dir, const char *name,
                           struct judged_path *made, struct source_file *file);
must_check int save_remove(const struct call *call, const struct judged_path *dir,
                           const char *name);
