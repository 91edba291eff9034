/* Messages to the kernel about what it has cached. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

/* This one never waits. -ENOENT if the kernel does not know the node, or not yet. */
int notify_attributes(int device, uint64_t node);
/* Fills the page cache from the file's start. It would wait for a read of the node in flight. */
must_check int notify_store(int device, uint64_t node, const void *data, size_t length);

/*
 * These append a message to `out`. Those about entries and content wait for locks that a pending
 * request may hold, so no request's handler may deliver them.
 */
void notify_put_attributes(struct buffer *out, uint64_t node);
void notify_put_content(struct buffer *out, uint64_t node);
/* The entry only expires, so that whatever is mounted on it stays unless it is really gone. */
void notify_put_entry(struct buffer *out, uint64_t dir, const char *name);
void notify_deliver(int device, const struct buffer *messages);

/* Answers a request that was read from `device` with an error, if it takes an answer at all. */
void notify_refuse(int device, const void *request, int number);
