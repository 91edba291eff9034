/*
 * Delivering artifacts into a host directory: each exactly once and whole, whenever a crash comes,
 * never over a file that is there, and never outside it. Every call waits for the disk.
 */
#pragma once

#include "sidecar/box/run_store.h"

/* Makes `to` as mkdir -p would, but through no symlink, and checks that files can go there. */
must_check int deliver_prepare(const char *to, struct error *err);

/*
 * Delivers the artifacts for which `chosen` is set into `to`, a normalized path that is made if it
 * is missing. Those that arrived are ARTIFACT_TAKEN with a `path`, also after a failure.
 */
must_check int deliver(struct run_store *store, const bool *chosen, const char *to,
                       struct error *err);

/* Finishes or undoes a delivery that was cut off. Call it before any other use of the artifacts. */
must_check int deliver_recover(struct run_store *store, struct error *err);
