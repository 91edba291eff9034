/* This process's mount table. Reading it sends no request to any mount. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define SBXFS_MOUNT_TYPE "fuse.sbxfs"

/* The strings are unescaped, and last only for the call. */
struct mount_entry {
    dev_t dev;
    const char *root; /* the directory of the file system that is mounted */
    const char *point;
    const char *options;
    const char *type;
    const char *source;
    const char *super_options;
};

/* Calls `each` in mount order until it returns other than 0. Returns that, or a negative errno. */
int mountinfo_each(int (*each)(void *context, const struct mount_entry *entry), void *context);

/* Whether `dev` is a mount of sbxfs. True, too, if the table cannot be read. */
bool mountinfo_is_sbxfs(dev_t dev);
/* Reads MAJOR:MINOR as /proc prints it, and moves *text past it. 0 if it is malformed. */
dev_t mountinfo_scan_device(const char **text, unsigned base);
