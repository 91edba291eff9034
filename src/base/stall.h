/*
 * Calls on a file system that may have stopped answering, as a network or FUSE file system does
 * when its server stalls. Each is made on a thread of its own, which the caller leaves behind after
 * STALL_SECONDS with -ETIMEDOUT. Until that thread has its answer, further calls on the same mount
 * fail at once. Any thread may call. Paths are absolute.
 */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/cleanup.h"

enum {
    STALL_SECONDS = 3
};

/* 0 once the file system at `path` has answered, be it with an error. */
must_check int stall_probe(const char *path);
/* The same for every file system that is mounted below `path`. */
must_check int stall_probe_below(const char *path);

/*
 * The S_IFMT bits of what is at `path`, and in `target` a symlink's content or "". It fails as
 * lstat(2) does. A file never changes its type, so the kernel's caches answer where they can.
 */
must_check int stall_look(const char *path, mode_t *type, char target[PATH_MAX]);
