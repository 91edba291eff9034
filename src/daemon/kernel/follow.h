/*
 * Serving a busy caller on its own processor. Waking a thread on another processor can cost more
 * than all the rest of a request, and on a busy machine each side also waits for its turn there.
 *
 * So a thread that gets a long run of requests from one caller pins itself to that caller's
 * processor. Where no processor is idle, that is enough. Otherwise the replies have to go through
 * daemon/kernel/idle_writer.h, which costs a third context switch. Whether that pays depends on the
 * machine, and in a virtual one on the moment, so both ways are timed now and then.
 *
 * The thread keeps its normal share of the processor. Nothing here is called with a lock.
 */
#pragma once

#include <linux/fuse.h>
#include <stdbool.h>
#include <sys/uio.h>

/* What has been learnt about one connection's callers. At most one thread uses it at a time. */
struct follower;

/* Reads SBXFS_SAME_CPU. */
void follow_init(unsigned processors);
/* The device must outlive it. It is released with free(). */
struct follower *follow_new(int device);

/* Before each request. `is_alone` says that no other thread serves the connection. */
void follow_begin_request(struct follower *follower, const struct fuse_in_header *header,
                          bool is_alone);
/* True if it has taken over the reply to that request. Such a reply is never lost by itself. */
bool follow_take_reply(const struct iovec *parts, int count);
/* After the request. This can wait for the caller's execve(2), and so for another request. */
void follow_end_request(void);
/* Before the thread leaves the connection. */
void follow_stop(void);

/* Whether a thread is pinned to the processor of the connection's caller. */
bool follow_is_pinned(const struct follower *follower);
