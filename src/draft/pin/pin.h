/* Laying a session's layers over snapshots. The daemon takes a new pin at its next sync or thaw. */
#pragma once

#include "draft/pin/capture.h"
#include "ipc/review_program.h"

struct pin_outcome {
    bool has_moved; /* PIN_FOLLOW: the host's HEAD has, so nothing was taken in */
    size_t merged;  /* files of the draft into which the host's earlier changes went */
};

/*
 * A layer that is pinned already keeps its snapshot, except with PIN_FOLLOW. For any other mode the
 * caller holds the journal's lock. After a failure or a kill, all layers have their new pins or
 * none has, once this has been called again. `outcome` may be NULL.
 */
must_check int pin_session(struct pinner *pinner, enum pin_mode mode, const char *mount_path,
                           struct pin_outcome *outcome, struct error *err);
