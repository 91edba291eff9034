/*
 * Threads that only write replies, one pinned to each processor that has needed one.
 *
 * The kernel wakes a caller on an idle processor if there is one, so a reply from a thread that
 * shares the caller's processor drives the caller away. A processor that runs nothing but a
 * SCHED_IDLE thread counts as idle, so after a reply from such a thread the caller stays.
 *
 * That thread can starve, and without privilege it cannot be given its priority back. So it takes
 * no lock, allocates nothing and never ends, and any other thread can send its reply for it.
 */
#pragma once

#include <stdbool.h>
#include <sys/uio.h>

enum {
    IDLE_WRITER_DATA_MAX = 32 << 10 /* in a reply; beside more, a wake-up costs little */
};

struct idle_writer;

/* Lends the processor's writer, for replies to `device`. NULL if it is in use or cannot work. */
struct idle_writer *idle_writer_take(int processor, int device);
/* Sends what the writer has not sent yet. It never waits for the writer. */
void idle_writer_give_back(struct idle_writer *writer);

/* Copies a reply, which goes out once the calling thread sleeps. False if there is no room. */
bool idle_writer_post(struct idle_writer *writer, const struct iovec *parts, int count);
/* Whether a reply has had to wait, since the writer was taken. */
bool idle_writer_was_late(const struct idle_writer *writer);

/* Sends the late replies of all writers. Must be called every few milliseconds while one is lent.
 */
void idle_writer_rescue(void);
