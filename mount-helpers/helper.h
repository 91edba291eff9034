/* Making a bare mount. */
#pragma once

#include "ipc/mount_options.h"

/* The exit codes of mount(8). */
enum {
    MOUNT_USAGE = 1,
    MOUNT_SYSTEM_ERROR = 2,
    MOUNT_FAILED = 32,
};

struct mount_arguments {
    const char *source, *dir;
    const char *namespace; /* a process id or a namespace file; NULL for this process's */
    bool dry_run, verbose;
    struct mount_options options;
};

/* Each returns an exit code, and fills `err` unless that is 0. */
int helper_mount(const struct mount_arguments *args, struct error *err);
int helper_remount(const struct mount_arguments *args, struct error *err);
