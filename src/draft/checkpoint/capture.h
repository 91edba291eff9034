/* Saving a session's layers as they are now, by looking only at the paths that have changed. */
#pragma once

#include "base/error.h"
#include "base/table.h"
#include "draft/checkpoint/restore.h"

/* A tree of the paths to look at, below the folder of the session's layers. `= {0}` is its root. */
struct suspect {
    UT_hash_handle hh;
    struct suspect *children;
    unsigned marks; /* the caller's, and these two */
    char *name;
};

enum {
    SUSPECT_DEEP = 1, /* look at all that is below it, too */
    SUSPECT_OPEN = 2, /* it, or any file below it, may be written through a mapping */
};

/* The node for `path` below `from`, which it makes if need be. NULL is ENOMEM. */
struct suspect *suspect_add(struct suspect *from, const char *path);
void suspect_free(struct suspect *root);

struct draft_capture {
    struct packs *packs;
    progress_fn *progress; /* may be NULL */
    uint64_t files;        /* that it has read */
};

/*
 * Turns *root, the folder `drafts` as it was saved last, into that folder as it is now. Without a
 * listing in *root it saves everything. The session may go on meanwhile, and each path that it
 * changes must be a suspect the next time. After a failure *root is as it was.
 */
must_check int capture_draft(struct draft_capture *capture, int drafts,
                             const struct suspect *suspects, struct saved *root, struct error *err);

struct difference {
    bool exists;    /* in more than the times of directories */
    uint64_t files; /* that the session sees differently, without those in .git */
};

must_check int capture_compare(struct packs *packs, const struct saved *old,
                               const struct saved *new, struct difference *difference);
