/* Threads and locks as the daemon uses them. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "daemon/lock_order.h"

/* Starts a detached thread. Returns 0 or a negative errno value. */
must_check int thread_start(const char *name, void *(*main)(void *), void *argument);
/* Waits at most until clock_monotonic_ms() is `deadline`. False if that time came. */
bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline);
void thread_sleep_us(long microseconds);

static inline pthread_mutex_t *thread_lock(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void thread_unlock(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

#define HOLD_NAME(line) held_##line
/* NOLINTBEGIN(bugprone-macro-parentheses): it is a declaration */
#define HOLD_AT(line, type, taken, release)                                                        \
    __attribute__((cleanup(release), unused)) type HOLD_NAME(line) = taken
/* NOLINTEND(bugprone-macro-parentheses) */
#define HOLD_WITH(type, taken, release) HOLD_AT(__LINE__, type, taken, release)
/* Holds a mutex until the end of the scope. */
#define HOLD(mutex) HOLD_WITH(pthread_mutex_t *, thread_lock(mutex), thread_unlock)
