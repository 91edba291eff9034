/* Exporting: snapshots of a session's files become a run's artifacts. It waits for the disk. */
#pragma once

#include "sandbox/views.h"
#include "sidecar/box/run_store.h"

struct export_options {
    const char *outbox;        /* the host directory */
    const struct views *views; /* the session's; empty if no path is in the workspace */
    json_t *paths; /* normalized: relative to the outbox, or absolute in the workspace */
    struct box_quota quota;
};

/*
 * Adds all that is new to the run store, or nothing, and then removes from the outbox what it has
 * stored and is still unchanged. *skipped becomes [{name, reason}] or NULL.
 */
must_check int outbox_export(struct run_store *store, const struct export_options *options,
                             json_t **skipped, struct refusal *refusal);
