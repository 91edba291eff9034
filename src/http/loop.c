#include "http/loop.h"

#include <signal.h>

static void on_signal(int number UNUSED, short what UNUSED, void *base)
{
    event_base_loopbreak(base);
}

static bool catch_signal(struct event_base *base, int number, struct event **event)
{
    *event = evsignal_new(base, number, on_signal, base);
    return *event && event_add(*event, NULL) == 0;
}

int loop_open(struct loop *loop, struct error *err)
{
    if (!(loop->base = event_base_new()) || !catch_signal(loop->base, SIGTERM, &loop->terminate) ||
        !catch_signal(loop->base, SIGINT, &loop->interrupt))
        return error_system(err, errno, "cannot make an event loop");
    return 0;
}

int loop_run(struct loop *loop, struct error *err)
{
    return event_base_dispatch(loop->base) >= 0 ? 0 : error_set(err, EIO, "the event loop failed");
}

void loop_close(struct loop *loop)
{
    loop_drop(&loop->terminate);
    loop_drop(&loop->interrupt);
    if (!loop->base)
        return;
    /* A bufferevent is released by a callback that libevent has put off. */
    event_base_loop(loop->base, EVLOOP_NONBLOCK);
    event_base_free(steal_pointer(&loop->base));
}
