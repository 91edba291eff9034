/* Taking snapshots of a session's sources. Nothing here changes a layer. */
#pragma once

#include "base/json.h"
#include "draft/snapshot/pin_file.h"
#include "policy/match/verdict.h"

/* What decides which files a session's snapshots hold. */
struct pinner {
    const char *workspace;
    const json_t *session; /* its item of session.list */
    struct policy *policy; /* the one in force */
    const struct policy_profile *profile;
    struct judge *judge;
    struct batches batches;
    int lock; /* from pinner_lock(), or -1 */
    /* If set, any thread calls it now and then while files are copied. */
    void (*progress)(size_t done, size_t total);
    struct timespec began; /* the last capture, with all its attempts */
    uint32_t last_batch;   /* that a capture has made, or 0 */
};

/* It borrows `workspace`, the state folder, and `session`. */
must_check int pinner_open(struct pinner *pinner, const char *workspace, const json_t *session,
                           struct error *err);
void pinner_close(struct pinner *pinner);
#define PINNER(name) AUTO(pinner_close) struct pinner name = {.batches.dir = -1, .lock = -1}
/* Holds batches_lock() until pinner->lock is closed. */
must_check int pinner_lock(struct pinner *pinner, struct error *err);

/* What a new snapshot keeps of an old one, whatever the host has now. */
enum capture_keep {
    KEEP_NOTHING,
    KEEP_OBJECTS, /* git's objects, beside the host's */
    /* Git's state other than its settings, and each file that has a record in `base`. */
    KEEP_GIT,
};

struct capture {
    const struct manifest *manifest; /* says which source */
    const struct pin *old;           /* may be NULL */
    enum capture_keep keep;
    int base;       /* the layer's folder of records; only for KEEP_GIT */
    struct pin pin; /* the result, which the caller frees */
};

/*
 * Takes all the snapshots at a time when the host's git is between two commands; -EBUSY if none
 * comes. The caller holds pinner_lock() or the journal's lock until it has stored the pins, or
 * else snapshot_collect() could remove the snapshots.
 */
must_check int pin_capture(struct pinner *pinner, struct capture *captures, size_t count,
                           struct error *err);
