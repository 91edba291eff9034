/*
 * The files that an export is about. A session may be changing these trees while they are read, so
 * no step follows a symlink, and the work is bounded whatever they hold.
 */
#pragma once

#include <sys/stat.h>

#include "base/json.h"
#include "sidecar/box/quota.h"

struct candidate {
    int root;     /* the outbox, or the session's view of the workspace; borrowed */
    char *path;   /* below the root, byte for byte */
    char *origin; /* these two are as for an artifact */
    char *name;
    uint64_t size;
    bool named; /* by the request itself: if it cannot be exported, the export fails */
};

struct selection {
    struct candidate *items;
    size_t count, capacity;
    json_t *skipped;  /* [{name, reason}], or NULL; only the first hundred */
    uint64_t visited; /* directory entries */
    uint64_t most;    /* the caller's bound on `visited` */
};

/*
 * Adds a file, or the files below a directory. `path` is normalized: relative ("" for all of it) if
 * `root` is the outbox, and absolute if it is the workspace.
 */
must_check int selection_add(struct selection *selection, int root, const char *path,
                             struct refusal *refusal);
/* Sorts by origin, and drops files that were added twice. */
void selection_finish(struct selection *selection);
void selection_free(struct selection *selection);

/*
 * Opens a candidate for reading, if it is still a regular file. If it is not, and was not named,
 * that is noted as skipped and gives -ENOENT; any other failure fills `err`.
 */
must_check int selection_open(struct selection *selection, const struct candidate *candidate,
                              struct stat *st, struct error *err);
