/* Threads as the daemon uses them. */
#pragma once

#include "base/cleanup.h"
#include "base/lock.h"
#include "daemon/lock_order.h"

/* Starts a detached thread. Returns 0 or a negative errno value. */
must_check int thread_start(const char *name, void *(*main)(void *), void *argument);
void thread_sleep_us(long microseconds);

/*
 * Moves the calling thread to one of the processors that it may use, and keeps it there. It also
 * makes it SCHED_BATCH: when woken, it lets the running thread go on until that sleeps or its slice
 * ends. False if that is refused, or if the owner has given the daemon a scheduling policy.
 */
must_check bool thread_pin(int processor);
/* Undoes that, if there is anything to undo. A thread from thread_start() begins unpinned. */
void thread_unpin(void);
