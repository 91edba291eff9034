/* The files that a line for the shell runs, as far as its text tells. It looks at no file. */
#pragma once

#include <stdbool.h>

/* False ends the search. */
typedef bool program_fn(void *context, const char *path);

/*
 * Calls `each` for every command of `line` that is given by a path, and for the script that a
 * well-known interpreter is given. Other arguments are left out: those of a formatter or a test
 * runner are the very files that a session has to change.
 *
 * A path starts with "~" for the home directory. Any other expansion at its start, such as
 * $(git rev-parse --show-toplevel), is taken for the current directory. Only -ENOMEM can fail it.
 */
int programs_each(const char *line, program_fn *each, void *context);
