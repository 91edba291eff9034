/*
 * A mapping of a file in passthrough outlasts its descriptor, and the daemon never hears of it. So
 * a reload has suspects besides its holders: the same objects, with "shared_only" and no process.
 */
#pragma once

#include "base/json.h"

/*
 * Adds to `holders` a copy of a suspect for each process that maps a file with its inode number.
 * The copy has the `pid`, and "mapped": true. Any thread may call.
 */
void mappers_find(const json_t *candidates, json_t *holders);
