/* A draft as a source: a copy-on-write layer over a host directory, which it never changes. */
#pragma once

#include "base/error.h"
#include "base/source.h"

struct draft_options {
    const char *dir;        /* from layout_draft(); made if it is missing */
    const char *mount_path; /* recorded, so that `diff` and `apply` know what this is a draft of */
    const char *host_dir;   /* recorded too; for a source that is one file, its directory */
    uid_t uid;              /* the session's user, who must be able to write the layer */
    /*
     * Told of the bytes that the layer is about to copy (positive) or has let go of (negative) by
     * itself. A negative errno value refuses the copy. May be NULL.
     */
    int (*charge)(void *context, int64_t bytes);
    void *context;
    bool is_holder;        /* the caller is the `apply` or `discard` that holds the draft */
    const char *workspace; /* the state folder, which has the snapshots */
};

/*
 * In constant time. It takes over `host`, also on failure. A newer format is refused untouched.
 * While an `apply` or `discard` is unfinished, the layer it returns refuses changes with EBUSY.
 * A source_dir of a draft is for one request: it does not follow later changes.
 */
struct source *draft_open(struct source *host, const struct draft_options *options,
                          struct error *err);

/* Whether the layer's pin has changed since it was opened. */
bool draft_has_new_pin(struct source *draft);
/* Whether it has no pin, and could get one. */
bool draft_may_pin(struct source *draft);
/* Whether it must be pinned before a change in or of `path`, as that is a part of git's state. */
bool draft_needs_pin(struct source *draft, const char *path);
