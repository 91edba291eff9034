/*
 * Removing checkpoints, and the space that they take. Each function stores the list before it
 * removes a pack. The caller has called history_begin_change().
 */
#pragma once

#include "draft/checkpoint/history.h"

/* Removes whatever the stored list does not need, and ends the change. */
must_check int thin_sweep(struct history *history, struct error *err);
/* The bytes that this would free if the list were stored as it is now. */
must_check int thin_measure(struct history *history, uint64_t *bytes, struct error *err);
/* Once there are many automatic checkpoints, drops every other one of the older. True if it did. */
bool thin_by_count(struct history *history);
/* Removes the oldest automatic checkpoints until those that are left take at most `bytes`. */
must_check int thin_to_fit(struct history *history, uint64_t bytes, struct error *err);

/*
 * The daemon counts checkpoints that were asked for against the session's disk limit, by the size
 * of one file. This gives how much that file is too small, which may be negative.
 */
must_check int thin_charge_due(struct history *history, int64_t *growth, struct error *err);
must_check int thin_charge(struct history *history, int64_t growth, struct error *err);
