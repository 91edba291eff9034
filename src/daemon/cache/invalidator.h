/* The thread that works off a connection's queue (daemon/cache/invalidate.h). */
#pragma once

#include "daemon/kernel/connection.h"

/* Its main function. It takes over a reference to the connection. */
void *invalidator_run(void *connection);
/* Makes the queue take no more work, and waits a while for the thread. */
void invalidator_stop(struct connection *connection);
