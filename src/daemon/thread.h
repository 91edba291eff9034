/* Threads as the daemon uses them. */
#pragma once

#include "base/cleanup.h"
#include "base/lock.h"
#include "daemon/lock_order.h"

/* Starts a detached thread. Returns 0 or a negative errno value. */
must_check int thread_start(const char *name, void *(*main)(void *), void *argument);
void thread_sleep_us(long microseconds);
