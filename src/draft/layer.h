/* A draft as a source: a copy-on-write layer over a host directory, which it never changes. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/source.h"

struct draft_options {
    const char *dir;        /* from layout_draft(); made if it is missing */
    const char *mount_path; /* recorded, so that `diff` and `apply` know what this is a draft of */
    const char *host_dir;   /* recorded too; for a source that is one file, its directory */
    uid_t uid;              /* the session's user, who must be able to write the layer */
    gid_t gid;
    /*
     * Told of the bytes that the layer is about to copy (positive) or has let go of (negative) by
     * itself. A negative errno value refuses the copy. May be NULL.
     */
    int (*charge)(void *context, int64_t bytes);
    void *context;
    bool is_holder; /* the caller is the `apply` or `discard` that holds the draft */
};

/*
 * In constant time. It takes over `host`, also on failure. A newer format is refused untouched.
 * While an `apply` or `discard` is unfinished, the layer it returns refuses changes with EBUSY.
 * A source_dir of a draft is for one request: it does not follow later changes.
 */
struct source *draft_open(struct source *host, const struct draft_options *options,
                          struct error *err);

/*
 * If `path` lies in a directory that the session has moved, or with `is_dir` is one, sets *before
 * to the host path that would show there; else to NULL. The caller frees it. The answer does not
 * depend on what the host has, and changes only when the session renames a directory.
 */
must_check int draft_path_before_move(struct source *draft, const char *path, bool is_dir,
                                      char **before);
/* False if no directory that the session has moved was used since the draft was opened. */
bool draft_has_moved_directory(struct source *draft);
/* Whether, since the last call, a rename or removal has made a host directory show in an older one.
 */
bool draft_was_rearranged(struct source *draft);

/* Puts the draft's own records on the disk. A session's fsync() needs that too. */
must_check int draft_sync(struct source *draft);

/*
 * fstat() as the session sees it, for a descriptor from this draft that is not borrowed. The real
 * file has another inode number, and may have another link count and owner.
 */
must_check int draft_describe(struct source *draft, int fd, struct source_file *file);
