
#include "sidecar/exec/streams.h"

#include "sidecar/sidecar.h"

const char *const stream_names[STREAM_COUNT] = {"stdin", "stdout", "stderr"};

struct streams *streams_new(void)
{
    struct streams *streams = calloc(1, sizeof *streams);
    if (!streams)
        return NULL;
    streams->references = 1;
    streams->bypass = -1;
    for (int i = 0; i < STREAM_COUNT; i++) {
        streams->queue[i] = evbuffer_new();
        if (!streams->queue[i]) {
            streams_unref(streams);
            return NULL;
        }
    }
    return streams;
}

struct streams *streams_ref(struct streams *streams)
{
    streams->references++;
    return streams;
}

void streams_unref(struct streams *streams)
{
    if (!streams || --streams->references > 0)
        return;
    for (int i = 0; i < STREAM_COUNT; i++)
        if (streams->queue[i])
            evbuffer_free(streams->queue[i]);
    streams_close_bypass(streams);
    free(streams);
}

static void on_bypass(evutil_socket_t fd UNUSED, short what UNUSED, void *streams)
{
    streams_notify(&((struct streams *)streams)->reader);
}

void streams_set_bypass(struct streams *streams, int *socket)
{
    streams->bypass_event = event_new(sidecar.loop, *socket, EV_READ, on_bypass, streams);
    if (streams->bypass_event)
        streams->bypass = steal_fd(socket);
}

void streams_close_bypass(struct streams *streams)
{
    if (streams->bypass_event)
        event_free(steal_pointer(&streams->bypass_event));
    close_fd(&streams->bypass);
}

void streams_end(struct streams *streams)
{
    for (int i = 0; i < STREAM_COUNT; i++)
        streams->ended[i] = true;
    evbuffer_drain(streams->queue[STREAM_IN], streams_length(streams, STREAM_IN));
    streams_notify(&streams->reader);
}
