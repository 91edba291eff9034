/*
 * flock() and fcntl() locks, passed on to the source so that they hold against other sessions and
 * the host. A request that has to wait is parked without a thread.
 */
#pragma once

#include "daemon/inode/handle.h"

/* Any close(2) by a process ends its fcntl() locks on that file. */
void locks_flush(struct handle *handle, uint64_t owner);
/* The last close ends all that was locked through the handle. */
void locks_release(struct handle *handle);
/* Ends the wait of one request, or with 0 of all the connection's. */
void locks_interrupt(struct connection *connection, uint64_t unique);
