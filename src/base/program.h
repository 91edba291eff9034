/* Finding programs: those of sbxfs, in a build tree and under any prefix, and the host's. */
#pragma once

#include "base/error.h"

/* The directory of this process's program, which the caller frees; or NULL. */
char *program_own_dir(void);
/* The absolute path of the sbxfs program `name`, which the caller frees; or NULL. */
char *program_find(const char *name, struct error *err);
/* Replaces this process with that program, `argv` as it is. Returns only on failure. */
int program_exec(const char *name, char *const argv[], struct error *err);
/*
 * The path of the host's program `name`, which the caller frees; or NULL. The system's own
 * directories come before $PATH, which often names some that a session can write, such as a
 * project's node_modules/.bin.
 */
char *program_find_host(const char *name);
/* The same by $PATH alone. Both leave out relative entries, which lead into a project. */
char *program_find_on_path(const char *name);
