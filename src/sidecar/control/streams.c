/* The files exec/ID/stdin, stdout and stderr. */
#include <poll.h>
#include <sys/param.h>

#include "sidecar/control/control.h"

static int poll_input(const struct handle *handle)
{
    const struct streams *streams = handle->reply->streams;
    if (streams->ended[STREAM_IN])
        return POLLOUT | POLLERR;
    return streams_length(streams, STREAM_IN) < STREAM_WINDOW ? POLLOUT : 0;
}

static ssize_t write_input(struct handle *handle, const char *data, size_t length)
{
    struct streams *streams = handle->reply->streams;
    int ready = poll_input(handle);
    if (ready != POLLOUT)
        return ready ? -EPIPE : -EAGAIN;
    if (evbuffer_add(streams->queue[STREAM_IN], data, length) < 0)
        return -ENOMEM;
    streams_tell(&streams->command);
    return (ssize_t)length;
}

/* As for a pipe, the input ends with its last writer. */
static void release_input(struct handle *handle)
{
    for (const struct handle *each = handle->reply->handles; each; each = each->reply_next)
        if (each != handle && each->kind == &control_input)
            return;
    handle->reply->streams->ended[STREAM_IN] = true;
    streams_tell(&handle->reply->streams->command);
}

const struct file_kind control_input = {
    0200,
    .write = write_input,
    .release = release_input,
    .poll = poll_input,
};

static bool is_at_rest(const struct handle *handle)
{
    const struct streams *streams = handle->reply->streams;
    return handle->stream == STREAM_OUT && streams->rest >= 0 &&
           streams_length(streams, STREAM_OUT) == 0;
}

static int poll_output(const struct handle *handle)
{
    const struct streams *streams = handle->reply->streams;
    if (is_at_rest(handle)) {
        if (poll(&(struct pollfd){streams->rest, POLLIN}, 1, 0) > 0)
            return POLLIN;
        event_add(streams->rest_event, NULL);
        return 0;
    }
    if (streams_length(streams, handle->stream) > 0)
        return POLLIN;
    return streams->ended[handle->stream] ? POLLIN | POLLHUP : 0;
}

/* With a copy of the socket, the daemon asks only when it finds nothing there. */
static void lend_rest(struct handle *handle)
{
    struct desk *desk = handle->port->desk;
    if (handle->has_lent || desk->lent >= CONTROL_LENT_MAX)
        return;
    handle->has_lent =
        daemon_feed(sidecar.daemon, handle->id, handle->reply->streams->rest, NULL) == 0;
    desk->lent += handle->has_lent;
}

static int read_rest(struct handle *handle, uint64_t tag, size_t size)
{
    static char block[STREAM_WINDOW];
    struct streams *streams = handle->reply->streams;
    lend_rest(handle);
    ssize_t got = read(streams->rest, block, MIN(size, sizeof block));
    if (got < 0) {
        int number = errno;
        event_add(streams->rest_event, NULL);
        return -number;
    }
    if (got == 0 && size > 0) {
        streams_close_rest(streams);
        streams->ended[STREAM_OUT] = true;
    }
    control_answer(tag, block, (size_t)got);
    return 0;
}

static int read_output(struct handle *handle, uint64_t tag, uint64_t offset, size_t size)
{
    (void)offset;
    if (is_at_rest(handle))
        return read_rest(handle, tag, size);
    if (!poll_output(handle))
        return -EAGAIN;
    struct streams *streams = handle->reply->streams;
    struct evbuffer *queue = streams->queue[handle->stream];
    size = MIN(size, evbuffer_get_length(queue));
    const void *data = size ? (const void *)evbuffer_pullup(queue, (ssize_t)size) : "";
    if (!data)
        return -ENOMEM;
    control_answer(tag, data, size);
    evbuffer_drain(queue, size);
    streams_tell(&streams->command);
    if (is_at_rest(handle))
        event_add(streams->rest_event, NULL);
    return 0;
}

const struct file_kind control_output = {0400, .read = read_output, .poll = poll_output};
