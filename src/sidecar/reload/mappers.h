/*
 * A mapping of a file in passthrough outlasts its descriptor, and the daemon never hears of it. So
 * a reload has candidates besides its holders: files that may be mapped. They are the same objects,
 * with "shared_only" and no process.
 */
#pragma once

#include "base/json.h"

/*
 * Adds to `holders` a copy of a candidate for each process that maps a file with its inode number.
 * The copy has the `pid`, and "mapped": true. Any thread may call.
 */
void mappers_find(const json_t *candidates, json_t *holders);
