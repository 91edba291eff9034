/* What the daemon tells of the changes in a session's draft, for checkpoints. */
#pragma once

#include "base/buffer.h"

/* A place in one layer's log of changes. An epoch of 0 is no place. */
struct change_cursor {
    char layer[32]; /* the name of its folder */
    uint64_t epoch, offset;
};

/* A record is one of these, a path below the layer's folder, and a NUL. */
enum change_kind {
    CHANGE_ONE = 'c',
    CHANGE_DEEP = 'd', /* and all that is below it */
    /* A file that is open for writing or may be mapped so: now, and when the log was read before.
     */
    CHANGE_IS_OPEN = 'n',
    CHANGE_WAS_OPEN = 'o',
};

struct changes_query {
    uint64_t session;
    const struct change_cursor *cursors; /* a layer need not have one */
    size_t cursor_count;
    unsigned pause_ms; /* for so long, the session's next changes wait */
    bool is_freezer;   /* the caller has frozen the session; otherwise that is -EBUSY */
    bool is_unused;    /* no process is in its sandboxes, so none has a file mapped */
};

struct draft_activity {
    uint64_t changes;               /* moves with each call that changes the draft */
    uint64_t written;               /* moves when a file that stays open is written */
    bool is_unsaved;                /* it may differ from what the last checkpoint has seen */
    uint64_t disk_limit, disk_left; /* the session's; both 0 without a limit */
};
