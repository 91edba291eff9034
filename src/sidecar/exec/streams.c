#include "sidecar/exec/streams.h"

#include "sidecar/sidecar.h"

const char *const stream_names[STREAM_COUNT] = {"stdin", "stdout", "stderr"};

struct streams *streams_new(void)
{
    struct streams *streams = calloc(1, sizeof *streams);
    if (!streams)
        return NULL;
    streams->references = 1;
    streams->rest = -1;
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
    streams_close_rest(streams);
    free(streams);
}

static void on_rest(evutil_socket_t fd, short what, void *streams)
{
    (void)fd, (void)what;
    streams_tell(&((struct streams *)streams)->reader);
}

void streams_adopt_rest(struct streams *streams, int *socket)
{
    streams->rest_event = event_new(sidecar.loop, *socket, EV_READ, on_rest, streams);
    if (streams->rest_event)
        streams->rest = steal_fd(socket);
}

void streams_close_rest(struct streams *streams)
{
    if (streams->rest_event)
        event_free(steal_pointer(&streams->rest_event));
    close_fd(&streams->rest);
}

void streams_end(struct streams *streams)
{
    for (int i = 0; i < STREAM_COUNT; i++)
        streams->ended[i] = true;
    evbuffer_drain(streams->queue[STREAM_IN], streams_length(streams, STREAM_IN));
    streams_tell(&streams->reader);
}
