/* Holding a draft's first change to git's state back until the sidecar has had the draft pinned. */
#pragma once

#include "daemon/kernel/connection.h"

/*
 * For a request that this thread is about to serve, with no lock held. It returns 0 at once for any
 * other request. After a failure, a negative errno value, the request must be refused.
 */
must_check int pin_wait(struct connection *connection, const char *request, size_t length);
