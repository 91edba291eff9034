/*
 * The control directory. Its files are byte pipes to the sidecar: the daemon looks at none of what
 * passes, and a request that waits for the sidecar holds no thread.
 */
#pragma once

#include <fuse_lowlevel.h>

#include "daemon/kernel/connection.h"

/* The operations that daemon/ops/dispatch.c routes. */
extern const struct fuse_lowlevel_ops control_operations;

/* For daemon_feed(). It takes over *socket if it succeeds. */
bool control_feed(uint64_t id, int *socket);
/* Wakes those who poll the open file `id`, or with 0 any. */
void control_wake(uint64_t id);
/* Closes the connection's open control files. */
void control_end(const struct connection *connection);
