/* The writing side of a non-blocking socket. After an error it drops everything. */
#pragma once

#include "base/buffer.h"
#include "base/cleanup.h"

struct write_queue {
    int fd;
    struct evbuffer *pending;
    struct event *writable;
    void (*drained)(void *context); /* may be NULL */
    void *context;
};
must_check int write_queue_open(struct write_queue *queue);
void write_queue_send(struct write_queue *queue, const struct buffer *data);
void write_queue_close(struct write_queue *queue);
