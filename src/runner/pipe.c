#include "runner/pipe.h"

#include <string.h>
#include <sys/socket.h>

#include "http/loop.h"
#include "ipc/client.h"
#include "ipc/framing.h"
#include "ipc/hub_protocol.h"

enum {
    READ_SIZE = 128 << 10
};

struct pipe {
    struct client *client;
    struct pipe_handler handler;
    struct event *readable, *writable;
    struct buffer in, out;
    size_t sent; /* of `out` */
    bool in_handler, closed;
};

static void free_pipe(struct pipe *pipe)
{
    loop_drop(&pipe->readable);
    loop_drop(&pipe->writable);
    client_close(pipe->client);
    buffer_free(&pipe->in);
    buffer_free(&pipe->out);
    free(pipe);
}

void pipe_close(struct pipe **slot)
{
    struct pipe *pipe = steal_pointer(slot);
    if (pipe && pipe->in_handler)
        pipe->closed = true;
    else if (pipe)
        free_pipe(pipe);
}

/* Hands over the whole lines; there was no newline before `from`. False if one is not JSON. */
static bool take_lines(struct pipe *pipe, size_t from)
{
    const char *line = pipe->in.data, *end = line + pipe->in.length, *newline;
    for (const char *at = line + from; !pipe->closed && (newline = memchr(at, '\n', end - at));) {
        autojson json_t *message = protocol_parse(line, (size_t)(newline - line));
        if (!message)
            return false;
        pipe->handler.message(pipe->handler.context, message, line, (size_t)(newline - line));
        at = line = newline + 1;
    }
    if (line == end)
        buffer_free(&pipe->in);
    else if (line != pipe->in.data)
        buffer_consume(&pipe->in, (size_t)(line - pipe->in.data));
    return true;
}

static void on_readable(int fd, short what, void *context)
{
    (void)what;
    struct pipe *pipe = context;
    size_t before = pipe->in.length;
    char *room = buffer_reserve(&pipe->in, READ_SIZE);
    ssize_t got = room ? recv(fd, room, READ_SIZE, MSG_DONTWAIT) : 0;
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    pipe->in.length += got > 0 ? (size_t)got : 0;
    pipe->in_handler = true;
    if (got <= 0 || !take_lines(pipe, before))
        pipe->handler.ended(pipe->handler.context);
    pipe->in_handler = false;
    if (pipe->closed)
        free_pipe(pipe);
}

static void on_writable(int fd, short what, void *context)
{
    (void)what;
    struct pipe *pipe = context;
    ssize_t sent = pipe->out.failed
                       ? 0
                       : send(fd, pipe->out.data + pipe->sent, pipe->out.length - pipe->sent,
                              MSG_DONTWAIT | MSG_NOSIGNAL);
    bool broken = pipe->out.failed || (sent < 0 && errno != EAGAIN && errno != EINTR);
    pipe->sent += sent > 0 ? (size_t)sent : 0;
    if (!broken && pipe->sent < pipe->out.length) {
        event_add(pipe->writable, NULL);
        return;
    }
    if (broken)
        shutdown(fd, SHUT_RDWR);
    event_del(pipe->writable);
    buffer_free(&pipe->out);
    pipe->sent = 0;
}

void pipe_send(struct pipe *pipe, json_t *message)
{
    json_large_dump(&pipe->out, message);
    buffer_puts(&pipe->out, "\n");
    json_decref(message);
    on_writable(client_fd(pipe->client), EV_WRITE, pipe);
}

int pipe_submit(struct pipe *pipe, json_t *message, struct error *err)
{
    size_t start = pipe->out.length;
    json_large_dump(&pipe->out, message);
    json_decref(message);
    buffer_puts(&pipe->out, "\n");
    autojson json_t *accepted =
        pipe->out.failed ? json_null()
                         : framing_parse(pipe->out.data + start, pipe->out.length - start,
                                         FRAMING_OWNER_LIMIT, err);
    if (!accepted)
        buffer_truncate(&pipe->out, start);
    on_writable(client_fd(pipe->client), EV_WRITE, pipe);
    return accepted ? 0 : -EINVAL;
}

void pipe_pause(struct pipe *pipe, bool paused)
{
    if (paused)
        event_del(pipe->readable);
    else
        event_add(pipe->readable, NULL);
}

struct pipe *pipe_open(struct event_base *base, const struct workspace *workspace, bool start,
                       const struct pipe_handler *handler, struct error *err)
{
    autoclient struct client *client = (start ? client_open : client_open_running)(workspace, err);
    if (!client)
        return NULL;
    struct pipe *pipe = calloc(1, sizeof *pipe);
    if (pipe) {
        int fd = client_fd(client);
        *pipe = (struct pipe){steal_pointer(&client), *handler,
                              event_new(base, fd, EV_READ | EV_PERSIST, on_readable, pipe),
                              event_new(base, fd, EV_WRITE, on_writable, pipe)};
    }
    if (!pipe || !pipe->readable || !pipe->writable || event_add(pipe->readable, NULL) < 0) {
        pipe_close(&pipe);
        error_system(err, ENOMEM, "cannot connect to the workspace");
    }
    return pipe;
}
