/*
 * A program that has listed a directory and reads a file there mostly reads the others too. If that
 * file had to come from the disk, the reads of the others are started together, into the source's
 * page cache. Nothing of them reaches the session before it asks.
 */
#pragma once

#include "base/clock.h"
#include "daemon/inode/node.h"

/* Whether a read that began at this time of CLOCK_MONOTONIC has waited for the disk. */
static inline bool read_ahead_has_waited(int64_t began_ns, size_t size)
{
    /* One from the page cache takes less than 40 microseconds, and a nanosecond for each byte. */
    return clock_read_ns(CLOCK_MONOTONIC) - began_ns > 40000 + (int64_t)size;
}

/* For the files beside `file` that the session may read. It does so once for each listing. */
void read_ahead_beside(const struct call *call, struct node *file);
