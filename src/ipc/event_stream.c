#include "ipc/event_stream.h"

#include <string.h>

#include "base/wire.h"

void event_stream_encode(struct buffer *out, const struct event_frame *frame)
{
    size_t start = out->length;
    const uint64_t numbers[] = {
        0,
        frame->type,
        frame->tag,
        frame->session,
        frame->handle,
        frame->offset,
        frame->size,
        frame->flags,
        frame->error,
        frame->pid,
        frame->ancestor_count,
    };
    buffer_append(out, numbers, sizeof numbers);
    for (size_t i = 0; i < frame->ancestor_count; i++)
        wire_put_number(out, (uint64_t)frame->ancestors[i]);
    wire_put_text(out, frame->run);
    wire_put_text(out, frame->name);
    wire_put_text(out, frame->path);
    wire_put_bytes(out, frame->data, frame->data_length);
    uint64_t length = out->length - start;
    if (!out->failed)
        memcpy(out->data + start, &length, sizeof length);
}

/* The length of the frame at the start of `data`; 0 if it is not whole yet; or -EPROTO. */
static ssize_t decode(const char *data, size_t length, struct event_frame *frame)
{
    struct wire in = {data, length, false};
    uint64_t whole = wire_number(&in);
    if (in.failed)
        return 0;
    if (whole < sizeof whole || whole > EVENT_FRAME_MAX)
        return -EPROTO;
    if (whole > length)
        return 0;
    in.length = whole - sizeof whole;
    frame->type = (enum event_type)wire_number(&in);
    frame->tag = wire_number(&in);
    frame->session = wire_number(&in);
    frame->handle = wire_number(&in);
    frame->offset = wire_number(&in);
    frame->size = wire_number(&in);
    frame->flags = wire_number(&in);
    frame->error = (int)wire_number(&in);
    frame->pid = (int)wire_number(&in);
    frame->ancestor_count = wire_count(&in);
    if (frame->ancestor_count > EVENT_ANCESTORS_MAX)
        return -EPROTO;
    for (size_t i = 0; i < frame->ancestor_count; i++)
        frame->ancestors[i] = (int)wire_number(&in);
    frame->run = wire_text(&in);
    frame->name = wire_text(&in);
    frame->path = wire_text(&in);
    frame->data = wire_bytes(&in, &frame->data_length);
    return in.failed ? -EPROTO : (ssize_t)whole;
}

int event_stream_take_frames(struct buffer *input, void (*take)(const struct event_frame *frame))
{
    size_t at = 0;
    ssize_t length;
    for (struct event_frame frame;
         (length = decode(input->data + at, input->length - at, &frame)) > 0; at += (size_t)length)
        take(&frame);
    buffer_consume(input, at);
    return (int)length;
}

void event_stream_count_again(char *frame)
{
    enum {
        SIZE_FIELD = 6
    };
    uint64_t size;
    memcpy(&size, frame + SIZE_FIELD * sizeof size, sizeof size);
    size++;
    memcpy(frame + SIZE_FIELD * sizeof size, &size, sizeof size);
}
