/*
 * The host directories behind each run's /tmp. One is in use while any process holds its lock, so
 * neither a killed owner nor a reused process id misleads the clean-up.
 */
#pragma once

#include "base/error.h"

#define TMPDIR_FILES "files" /* its name in the directory that a lock refers to */

/*
 * Makes one in the state folder `workspace`, and returns its lock, a descriptor: keep that until
 * the run has ended, then just close it. The caller frees *path.
 */
must_check int tmpdir_create(const char *workspace, char **path, struct error *err);
/* One more lock on the directory `path`. */
must_check int tmpdir_hold(const char *path, struct error *err);
/* These take as long as the trees are large. The launcher calls both. */
void tmpdir_remove(const char *path);
/* Removes every one that nobody holds. */
void tmpdir_sweep(const char *workspace);
