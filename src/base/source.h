/*
 * A tree of files named by relative paths: a host directory, or a draft laid over one.
 *
 * Paths are normalized, "" is the root, and no call follows a symlink. Failure is a negative errno
 * value, the one that the system call of the same name would give. Any thread may call, under the
 * file-system identity of the session's user, and with a umask of 0. Nothing here asks the policy.
 */
#pragma once

#include <sys/statvfs.h>

#include "base/cleanup.h"
#include "base/source_file.h"

struct source {
    const struct source_ops *ops;
};

/* Belongs to one thread at a time. */
struct source_dir {
    const struct source_ops *ops;
    /* During dir_list(): the offsets of this entry and the next, if the source has any. */
    off_t position, next_position;
};

/* `type` is a DT_* value. A result other than 0 stops the listing and is returned from it. */
typedef int source_entry_fn(void *context, const char *name, unsigned char type, ino_t ino);

struct source_ops {
    /*
     * Returns a descriptor of a real file. `flags` are open(2)'s: O_PATH opens anything, O_CREAT
     * comes with O_EXCL, and for O_TMPFILE `path` is the directory. `change` says that the caller
     * will write, lock or change attributes through it. O_TRUNC here only says that the content
     * is about to go, so that a draft need not copy it: the caller truncates.
     */
    int (*open)(struct source *, const char *path, int flags, mode_t mode, bool change,
                struct source_file *file);
    /* A directory, FIFO, socket or (with `target`) symlink, by the type in `mode`. */
    int (*make)(struct source *, const char *path, mode_t mode, const char *target);
    /* `fd` came from open() with `change`. */
    int (*link)(struct source *, int fd, const char *path);
    int (*remove)(struct source *, const char *path, bool is_dir);
    /* `flags` may be RENAME_NOREPLACE or RENAME_EXCHANGE. */
    int (*rename)(struct source *, const char *from, const char *to, unsigned flags);
    /*
     * An O_PATH descriptor of the host directory that shows through at `path`. -ENODATA if there is
     * none until one appears in that of the parent; -EMLINK if there are several.
     */
    int (*open_host_dir)(struct source *, const char *path);

    int (*dir_open)(struct source *, const char *path, struct source_dir **dir);
    /* Every name once, without "." and "..". Needs read permission, as dir_open() does not. */
    int (*dir_list)(struct source_dir *, source_entry_fn *each, void *context);
    int (*dir_stat)(struct source_dir *, const char *name, struct source_file *file);
    void (*dir_close)(struct source_dir *);

    /* Of the file system that takes what is written. */
    int (*statfs)(struct source *, struct statvfs *space);
    void (*free)(struct source *);

    /* The rest is for a source that is more than a host directory. Each may be NULL. */

    /* What open() with O_PATH would say of the file, where that is cheaper without a descriptor. */
    int (*stat)(struct source *, const char *path, struct source_file *file);
    /* fstat() as the session sees it, for a descriptor from open() that is not borrowed. */
    int (*describe)(struct source *, int fd, struct source_file *file);
    /* Puts its own records on the disk, as a part of any fsync() by the session. */
    int (*sync)(struct source *);
    /* Whether the session may neither see nor change this extended attribute. */
    bool (*reserves_xattr)(const char *name);
    /*
     * If `path` lies in a directory that the session has moved, or with `is_dir` is one, sets
     * *before to the host path that would show there; else to NULL. The caller frees it. The answer
     * does not depend on what the host has, and changes only when the session renames a directory.
     */
    int (*path_before_move)(struct source *, const char *path, bool is_dir, char **before);
    /* False if no directory that the session has moved was used since the source was opened. */
    bool (*has_moved_directory)(struct source *);
    /* Whether, since the last call, a change has made a host directory show in an older one. */
    bool (*was_rearranged)(struct source *);
    /* False if no change by the host can show in the directory `path`, or below it. */
    bool (*follows_host)(struct source *, const char *path);
};

/* source_ops.open() for looking or reading. `st` may be NULL. */
must_check int source_open(struct source *source, const char *path, int flags, struct stat *st);
void source_free(struct source *source); /* accepts NULL */

/*
 * A host directory. It crosses into other file systems below `path`, but never into a mount of
 * sbxfs: that name is -ENOENT. On failure it returns NULL and sets errno.
 */
struct source *source_open_directory(const char *path);
