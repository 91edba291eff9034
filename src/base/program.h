/* How the programs of sbxfs find each other, in a build tree and under any prefix. */
#pragma once

#include "base/error.h"

/* The absolute path of the sbxfs program `name`, which the caller frees; or NULL. */
char *program_find(const char *name, struct error *err);
/* Replaces this process with that program, `argv` as it is. Returns only on failure. */
int program_exec(const char *name, char *const argv[], struct error *err);
