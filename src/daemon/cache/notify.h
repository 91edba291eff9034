/* Messages to the kernel about what it has cached. */
#pragma once

#include "base/buffer.h"

/* This one never waits. -ENOENT if the kernel does not know the node, or not yet. */
int notify_attributes(int device, uint64_t node);
/* Drops a listing. It does not wait if the current request has the directory locked for itself. */
int notify_listing(int device, uint64_t dir);
/* Fills the page cache from the file's start. It would wait for a read of the node in flight. */
must_check int notify_store(int device, uint64_t node, const void *data, size_t length);

/*
 * These append a message to `out`. Those about entries and content wait for locks that a pending
 * request may hold, so no request's handler may deliver them.
 */
void notify_put_attributes(struct buffer *out, uint64_t node);
void notify_put_content(struct buffer *out, uint64_t node);
/*
 * An entry that only expires is looked up again at its next use, and stays if it is still right.
 * Otherwise it is removed at once: getcwd(2) then fails in it, and mounts on or below it are
 * detached. A kernel that does not know `expire_only` ignores it and removes the entry.
 */
void notify_put_entry(struct buffer *out, uint64_t dir, const char *name, bool expire_only);

/* Appends `messages` to `out`, but for those about an entry for which `is_exempt` is true. */
void notify_filter(struct buffer *out, const struct buffer *messages,
                   bool (*is_exempt)(void *context, uint64_t dir, const char *name), void *context);

void notify_deliver(int device, const struct buffer *messages);

/* Answers a request that was read from `device` with an error, if it takes an answer at all. */
void notify_refuse(int device, const void *request, int number);
