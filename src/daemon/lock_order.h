/*
 * The daemon's locking rules. Each thread counts the locks that it holds, by rank. A build with
 * sanitizers, in which CI runs every test, aborts when a rule is broken; other builds do not check.
 */
#pragma once

#include <assert.h>

/* A thread takes a lock only while it holds none that comes later in this list. */
enum lock_rank {
    LOCK_REGISTRY,   /* session_lock_registry() */
    LOCK_SESSION,    /* session_lock(); a reload holds that of every session */
    LOCK_NAMES,      /* change_lock_names() */
    LOCK_QUOTA,      /* quota_lock(); a change holds all that it counts against */
    LOCK_CONNECTION, /* connection_lock() */
    LOCK_RANKS
};

extern _Thread_local unsigned char locks_held[LOCK_RANKS];

#ifdef SANITIZED
static inline void lock_order_take(enum lock_rank rank)
{
    for (int later = (int)rank + (rank == LOCK_SESSION || rank == LOCK_QUOTA); later < LOCK_RANKS;
         later++)
        assert(locks_held[later] == 0 && "locks are taken in the order of enum lock_rank");
    locks_held[rank]++;
}

static inline void lock_order_release(enum lock_rank rank)
{
    assert(locks_held[rank] > 0);
    locks_held[rank]--;
}

#define ASSERT_LOCKED(rank) assert(locks_held[rank] > 0)
#define ASSERT_UNLOCKED(rank) assert(locks_held[rank] == 0)
#else
#define lock_order_take(rank) ((void)0)
#define lock_order_release(rank) ((void)0)
#define ASSERT_LOCKED(rank) ((void)0)
#define ASSERT_UNLOCKED(rank) ((void)0)
#endif
