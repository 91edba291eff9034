/* Removing from a workspace's state what is no longer needed. The workspace need not be running. */
#pragma once

#include "ipc/workspace.h"

/* What was removed, or would be. */
struct collected {
    bool is_source_gone;
    bool is_removed;          /* the whole workspace */
    const char *kept_because; /* if the source is gone and the workspace stays: why */
    uint64_t checkpoints, undo_records, snapshot_files;
    uint64_t bytes;
};

/* After a failure, `collected` has what was done until then. */
must_check int gc_workspace(const struct workspace *workspace, bool dry_run,
                            struct collected *collected, struct error *err);
/* Removes what a killed `gc` has left of workspaces in the state directory `root`. */
must_check int gc_finish_removals(const char *root, struct error *err);

/* abandoned.c: workspaces whose source is gone. */

/* A source that cannot be looked at is not gone. */
bool abandoned_source_is_gone(const struct workspace *workspace);
/* Why it must stay, such as "a draft has unapplied work", or NULL. */
const char *abandoned_find_work(const struct workspace *workspace);
/* Whether it runs, and has a command, a run or a mount. */
bool abandoned_is_in_use(const struct workspace *workspace);
