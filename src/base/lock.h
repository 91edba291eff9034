/* Holding a mutex by scope, and waiting under one. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Waits at most until clock_monotonic_ms() is `deadline`. False if that time came. */
static inline bool lock_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                   int64_t deadline)
{
    struct timespec until = {deadline / 1000, deadline % 1000 * 1000000};
    return pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &until) != ETIMEDOUT;
}

static inline pthread_mutex_t *lock_take(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void lock_release(pthread_mutex_t **mutex)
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
#define HOLD(mutex) HOLD_WITH(pthread_mutex_t *, lock_take(mutex), lock_release)
