/* Spreading a loop over the processors. */
#pragma once

#include "base/cleanup.h"

typedef int parallel_fn(void *context, size_t index);

/*
 * Calls `each` for every index below `count`, on this thread and on others that start with its
 * identity. A thread takes `chunk` indexes in a row. A negative result ends the loop early, and one
 * such result is returned.
 */
must_check int parallel_for(size_t count, size_t chunk, parallel_fn *each, void *context);
