/* What other programs know of sbxfs-review, which runs `diff`, `apply` and `discard`. */
#pragma once

#include "base/error.h"

/* In a workspace's folder: the record of an `apply` or `discard` under way, and its lock. */
#define DRAFT_JOURNAL "review.journal"
#define DRAFT_LOCK "review.lock"
#define DRAFT_REVIEW_PROGRAM "sbxfs-review"
#define DRAFT_COUNT_QUERY "count" /* see ipc/query.h and draft/review/count.h */
#define DRAFT_UNTAKEN_COMMAND "untaken"

/*
 * `sbxfs-review pin WORKSPACE MODE [MOUNT]` reads a session's item of session.list on stdin, and
 * calls pin_session(). It writes these records on stdout, and then goes on to clean up.
 */
#define DRAFT_PIN_COMMAND "pin"
struct pin_report {
    bool is_last;
    uint64_t done, total; /* files copied */
    bool has_moved;
    uint64_t merged;
    struct error err; /* its number is 0 after a success */
};

/*
 * `sbxfs-review save WORKSPACE REQUEST` takes a checkpoint. REQUEST is a JSON object with
 * "session", as for a pin, and the fields of struct taking. It prints {"checkpoint"} or a struct
 * error's fields.
 */
#define DRAFT_SAVE_COMMAND "save"

/*
 * `sbxfs-review request WORKSPACE-WORDS` carries out a request about a draft. It reads an object on
 * stdin, with the "request" itself, "seconds" if its time is limited, and the fields of struct
 * requester. It prints an object with "result", or with "code", "message", "details" and
 * "had_effect". There, "log" has what a confined requester must not be told.
 */
#define DRAFT_REQUEST_COMMAND "request"
/* It ends such a process, unless that has begun to change something. */
#define DRAFT_GIVE_UP_SIGNAL SIGUSR1

enum pin_mode {
    /* Layers that have pinned themselves take in the host's edits, unless its HEAD has moved. */
    PIN_FOLLOW,
    PIN_FOR_GIT, /* the layer of one mount, and each whose source is a worktree or git directory */
    PIN_ALL,   /* every layer that the session can write. Those of release 0.1.0 are passed over. */
    PIN_FIXED, /* the same, for --pin. A layer of release 0.1.0 with changes is an error. */
};

/*
 * Finishes or undoes an `apply` or `discard` that was killed, and waits for one that is running.
 * Otherwise it costs one access(). It reports on stderr; after a failure that draft refuses
 * changes.
 */
void draft_recover(const char *workspace);
