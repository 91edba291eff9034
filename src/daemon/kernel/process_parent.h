/* Which process a request's thread belongs to, and where that came from. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/* The process of `thread`, then its ancestors, at most `limit` in all. Returns how many. */
size_t process_parents(pid_t thread, int *processes, size_t limit);
