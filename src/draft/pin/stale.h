/*
 * A session may have copied a file, and the host may have committed a change to it, before the
 * draft was pinned. The session's next commit would take that change back.
 */
#pragma once

#include "draft/snapshot/pin_file.h"

/*
 * For a layer that is about to be pinned: merges the host's change into each such copy, and makes
 * the snapshot's file its origin. It passes over a file that conflicts or is open for writing, and
 * returns how many it has merged.
 */
size_t stale_merge(const char *workspace, const struct folders *folders, const struct pin *pin);
