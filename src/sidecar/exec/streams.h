/*
 * The three queues between a command and whoever feeds and reads it. It has a reference count, and
 * only the loop's thread may use it.
 */
#pragma once

#include <event2/buffer.h>
#include <stdbool.h>

enum {
    STREAM_IN,
    STREAM_OUT,
    STREAM_ERR,
    STREAM_COUNT,

    STREAM_WINDOW = 512 << 10, /* a queue this long makes its writer wait */
};

extern const char *const stream_names[STREAM_COUNT];

/* Told, with `context`, that the other side has changed something. */
struct streams_side {
    void (*changed)(void *context);
    void *context;
};

struct streams {
    struct evbuffer *queue[STREAM_COUNT];
    bool ended[STREAM_COUNT]; /* nothing more will be added */
    /* A socket with all of stdout that follows its queue, or -1. It spares bulk data two copies. */
    int bypass;
    struct event *bypass_event; /* once added, tells the reader when `bypass` is readable */
    struct streams_side command, reader;
    unsigned references;
};

struct streams *streams_new(void);
struct streams *streams_ref(struct streams *streams);
void streams_unref(struct streams *streams); /* accepts NULL */

static inline size_t streams_length(const struct streams *streams, int which)
{
    return evbuffer_get_length(streams->queue[which]);
}

static inline void streams_notify(const struct streams_side *side)
{
    if (side->changed)
        side->changed(side->context);
}

/* Takes over *socket as `bypass`, unless memory is short. */
void streams_set_bypass(struct streams *streams, int *socket);
void streams_close_bypass(struct streams *streams);

/* No command is left: ends all three, drops unread input and tells the reader. */
void streams_end(struct streams *streams);
