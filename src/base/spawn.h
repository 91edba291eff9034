/* Starting a program as a child process. A session's command starts through sandbox/launch.h. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

/* In `fds`. Any other negative value is -EBADF, so a failed open cannot pass for one of these. */
enum {
    SPAWN_INHERIT = INT_MIN, /* whatever the parent has at that number */
    SPAWN_NULL,              /* /dev/null */
    SPAWN_FDS_MAX = 16,
};

/* The caller keeps everything that this names, the descriptors included. */
struct spawn {
    char *const *argv;
    char *const *env; /* NULL for this process's own */
    const char *dir;  /* the working directory; NULL for this process's own */
    /* NULL for argv[0]. A name without a slash is looked up in $PATH. */
    const char *program;
    /* The child has fds[N] as descriptor N. The numbers may overlap in any way. */
    const int *fds;
    size_t fd_count;
    /* It gets a session of its own, and starts with every signal blocked and at its default. */
    bool detached;
    /* It gets the ambient CAP_SYS_ADMIN of sbxfs-enter, if this process has that. No other does. */
    bool may_mount;

    /*
     * Either of the next two needs a fork(2), which is slower than the usual posix_spawn(3). The
     * parent then does not wait for the exec, and a failure shows only in the child's end.
     */
    int death_signal; /* sent to the child when the calling thread ends */
    int (*prepare)(void *context, struct error *err); /* the child's last step before the exec */
    void *context;
    /* Runs in a forked child that cannot start, and returns its exit status. By default, the
     * message goes to the child's stderr and the status is 127. */
    int (*on_failure)(const struct error *err);
};

#define SPAWN_FDS(...)                                                                             \
    .fds = (const int[]){__VA_ARGS__}, .fd_count = sizeof((const int[]){__VA_ARGS__}) / sizeof(int)

/* Returns the child's id, which the caller must wait for, or a negative errno. */
must_check pid_t spawn_start(const struct spawn *spawn);
/*
 * Returns the child's wait status, or a negative errno; a negative `pid` is passed through. After
 * `timeout_ms`, unless that is 0, it kills the child and returns -ETIMEDOUT.
 */
int spawn_wait(pid_t pid, int timeout_ms);
/*
 * Runs a program to its end and appends its output to `out`; -EFBIG if that is more than `limit`.
 * Its error output and its exit status are dropped.
 */
must_check int spawn_output(char *const *argv, char *const *env, size_t limit, int timeout_ms,
                            struct buffer *out);
