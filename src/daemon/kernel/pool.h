/*
 * The threads that serve all connections. One thread stays with a busy connection, so that a
 * request costs no hand-over; more join it when that one is held up or cannot keep pace.
 */
#pragma once

#include "daemon/kernel/connection.h"

must_check int pool_start(struct error *err);
/* Serves the connection until its mount is gone or pool_end(). On failure it has ended it. */
must_check int pool_add(struct connection *connection);
/* Fails what waits, tells the sidecar, and lets go. The caller has a reference and no lock. */
void pool_end(struct connection *connection);
