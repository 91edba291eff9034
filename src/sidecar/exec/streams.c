#include "sidecar/exec/streams.h"

#include <stdlib.h>

const char *const stream_names[STREAM_COUNT] = {"stdin", "stdout", "stderr"};

struct streams *streams_new(void)
{
    struct streams *streams = calloc(1, sizeof *streams);
    if (!streams)
        return NULL;
    streams->references = 1;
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
    free(streams);
}

void streams_end(struct streams *streams)
{
    for (int i = 0; i < STREAM_COUNT; i++)
        streams->ended[i] = true;
    evbuffer_drain(streams->queue[STREAM_IN], streams_length(streams, STREAM_IN));
    streams_tell(&streams->reader);
}
