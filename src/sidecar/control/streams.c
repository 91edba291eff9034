/* The files exec/ID/stdin, stdout and stderr. */
#include <poll.h>
#include <sys/param.h>

#include "sidecar/control/control.h"

static int poll_input(const struct open_control_file *file)
{
    const struct streams *streams = file->reply->streams;
    if (streams->ended[STREAM_IN])
        return POLLOUT | POLLERR;
    return streams_length(streams, STREAM_IN) < STREAM_WINDOW ? POLLOUT : 0;
}

static ssize_t write_input(struct open_control_file *file, const char *data, size_t length)
{
    struct streams *streams = file->reply->streams;
    int ready = poll_input(file);
    if (ready != POLLOUT)
        return ready ? -EPIPE : -EAGAIN;
    if (evbuffer_add(streams->queue[STREAM_IN], data, length) < 0)
        return -ENOMEM;
    streams_notify(&streams->command);
    return (ssize_t)length;
}

/* As for a pipe, the input ends with its last writer. */
static void release_input(struct open_control_file *file)
{
    for (const struct open_control_file *each = file->reply->files; each; each = each->reply_next)
        if (each != file && each->kind == &input_file_kind)
            return;
    file->reply->streams->ended[STREAM_IN] = true;
    streams_notify(&file->reply->streams->command);
}

const struct file_kind input_file_kind = {
    0200,
    .write = write_input,
    .release = release_input,
    .poll = poll_input,
};

static bool reads_bypass(const struct open_control_file *file)
{
    const struct streams *streams = file->reply->streams;
    return file->stream == STREAM_OUT && streams->bypass >= 0 &&
           streams_length(streams, STREAM_OUT) == 0;
}

static int poll_output(const struct open_control_file *file)
{
    const struct streams *streams = file->reply->streams;
    if (reads_bypass(file)) {
        if (poll(&(struct pollfd){streams->bypass, POLLIN}, 1, 0) > 0)
            return POLLIN;
        event_add(streams->bypass_event, NULL);
        return 0;
    }
    if (streams_length(streams, file->stream) > 0)
        return POLLIN;
    return streams->ended[file->stream] ? POLLIN | POLLHUP : 0;
}

/* With a copy of the socket, the daemon asks only when it finds nothing there. */
static void share_bypass(struct open_control_file *file)
{
    struct session_control *control = file->dir->control;
    if (file->shares_socket || control->shared_sockets >= CONTROL_SHARED_SOCKETS_MAX)
        return;
    file->shares_socket =
        daemon_feed(sidecar.daemon, file->id, file->reply->streams->bypass, NULL) == 0;
    control->shared_sockets += file->shares_socket;
}

static int read_bypass(struct open_control_file *file, uint64_t tag, size_t size)
{
    static char block[STREAM_WINDOW];
    struct streams *streams = file->reply->streams;
    share_bypass(file);
    ssize_t got = read(streams->bypass, block, MIN(size, sizeof block));
    if (got < 0) {
        int number = errno;
        event_add(streams->bypass_event, NULL);
        return -number;
    }
    if (got == 0 && size > 0) {
        streams_close_bypass(streams);
        streams->ended[STREAM_OUT] = true;
    }
    control_answer(tag, block, (size_t)got);
    return 0;
}

static int read_output(struct open_control_file *file, uint64_t tag, uint64_t offset UNUSED,
                       size_t size)
{
    if (reads_bypass(file))
        return read_bypass(file, tag, size);
    if (!poll_output(file))
        return -EAGAIN;
    struct streams *streams = file->reply->streams;
    struct evbuffer *queue = streams->queue[file->stream];
    size = MIN(size, evbuffer_get_length(queue));
    const void *data = size ? (const void *)evbuffer_pullup(queue, (ssize_t)size) : "";
    if (!data)
        return -ENOMEM;
    control_answer(tag, data, size);
    evbuffer_drain(queue, size);
    streams_notify(&streams->command);
    if (reads_bypass(file))
        event_add(streams->bypass_event, NULL);
    return 0;
}

const struct file_kind output_file_kind = {0400, .read = read_output, .poll = poll_output};
