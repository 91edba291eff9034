/* Removing the automatic checkpoints that have grown old, for `gc`. */
#pragma once

#include "base/error.h"

enum {
    CHECKPOINT_EXPIRY_DAYS = 14
};

struct expired_checkpoints {
    uint64_t count, bytes;
};

/*
 * Removes the expired checkpoints of every session, and the packs that a killed command has left,
 * and adds both to *expired. With `dry_run` it only adds. Checkpoints that somebody asked for stay,
 * and so does each session's current one.
 *
 * The caller holds the workspace's review lock, and the workspace need not be running. Afterwards
 * snapshot_collect() may find more to remove.
 */
must_check int checkpoints_expire(const char *workspace, bool dry_run,
                                  struct expired_checkpoints *expired, struct error *err);
