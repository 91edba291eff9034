/* Removing what no snapshot needs any more. */
#pragma once

#include "base/error.h"

struct snapshot_collection {
    bool dry_run;
    /*
     * A source's last snapshot is kept for the next pin to share. One that is older than this many
     * seconds is given up. 0 keeps them all.
     */
    int64_t spare_seconds;
    uint64_t files, bytes; /* what was removed, or would be */
};

/*
 * The caller holds the journal's lock, and so nobody is moving a layer. It removes nothing if it
 * cannot read every pin and every snapshot.
 */
must_check int snapshot_collect(const char *workspace, struct snapshot_collection *collection,
                                struct error *err);
