/*
 * Serving a caller on its own processor while the machine is busy. A thread that is woken on
 * another processor would wait for its turn there, and so would the caller after the reply. So a
 * thread that gets a long run of requests from one caller pins itself to that caller's processor,
 * with its normal share of it. While a processor is idle this gains nothing: the reply wakes the
 * caller there.
 */
#pragma once

#include <linux/fuse.h>
#include <stdbool.h>
#include <sys/types.h>

/* Belongs to one thread, for as long as that stays with one connection. It starts as all zeros. */
struct follower {
    pid_t caller;
    unsigned requests; /* of that caller, since it was last looked for */
    unsigned failures; /* each doubles the pause before the next attempt */
    int processor;
    bool is_pinned, has_just_moved;
};

/* Reads SBXFS_SAME_CPU. */
void follow_init(unsigned processors);

/*
 * After the reply to a request, with no lock. It can wait for the caller's execve(2), and so for
 * another thread to serve a request.
 */
void follow_caller(struct follower *follower, const struct fuse_in_header *header);
/* Unpins the thread. */
void follow_stop(struct follower *follower);
