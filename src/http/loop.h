/* libevent as the hub, the runner and the sidecar use it. */
#pragma once

#include <event2/event.h>

#include "base/error.h"

static inline struct timeval loop_timeval(int64_t milliseconds)
{
    return (struct timeval){milliseconds / 1000, milliseconds % 1000 * 1000};
}

/* Starts a timer, or starts it again. */
static inline void loop_arm(struct event *timer, int64_t milliseconds)
{
    struct timeval wait = loop_timeval(milliseconds);
    event_add(timer, &wait);
}

/* Frees *event unless it is NULL, and sets it to NULL. */
static inline void loop_drop(struct event **event)
{
    if (*event)
        event_free(*event);
    *event = NULL;
}

/* A service's loop. SIGTERM and SIGINT end it, also if they come before it runs. */
struct loop {
    struct event_base *base;
    struct event *terminate, *interrupt;
};

/* Start from `= {0}`, and close it on failure too. */
must_check int loop_open(struct loop *loop, struct error *err);
/* Returns when the loop is broken or told to end. */
must_check int loop_run(struct loop *loop, struct error *err);
void loop_close(struct loop *loop);
#define autoloop AUTO(loop_close)
