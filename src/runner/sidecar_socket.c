#include "runner/sidecar_socket.h"

#include <string.h>
#include <sys/socket.h>

#include "http/loop.h"
#include "ipc/client.h"
#include "ipc/framing.h"
#include "ipc/hub_protocol.h"

enum {
    READ_SIZE = 128 << 10
};

struct sidecar_socket {
    struct client *client;
    struct sidecar_socket_handler handler;
    struct event *readable, *writable;
    struct buffer in, out;
    size_t sent; /* of `out` */
    bool in_handler, closed;
};

static void free_socket(struct sidecar_socket *sidecar)
{
    loop_drop(&sidecar->readable);
    loop_drop(&sidecar->writable);
    client_close(sidecar->client);
    buffer_free(&sidecar->in);
    buffer_free(&sidecar->out);
    free(sidecar);
}

void sidecar_socket_close(struct sidecar_socket **slot)
{
    struct sidecar_socket *sidecar = steal_pointer(slot);
    if (sidecar && sidecar->in_handler)
        sidecar->closed = true;
    else if (sidecar)
        free_socket(sidecar);
}

/* Hands over the whole lines; there was no newline before `from`. False if one is not JSON. */
static bool take_lines(struct sidecar_socket *sidecar, size_t from)
{
    const char *line = sidecar->in.data, *end = line + sidecar->in.length, *newline;
    for (const char *at = line + from;
         !sidecar->closed && (newline = memchr(at, '\n', end - at));) {
        autojson json_t *message = protocol_parse(line, (size_t)(newline - line));
        if (!message)
            return false;
        sidecar->handler.message(sidecar->handler.context, message, line, (size_t)(newline - line));
        at = line = newline + 1;
    }
    if (line == end)
        buffer_free(&sidecar->in);
    else if (line != sidecar->in.data)
        buffer_consume(&sidecar->in, (size_t)(line - sidecar->in.data));
    return true;
}

static void on_readable(int fd, short what UNUSED, void *context)
{
    struct sidecar_socket *sidecar = context;
    size_t before = sidecar->in.length;
    char *room = buffer_reserve(&sidecar->in, READ_SIZE);
    ssize_t got = room ? recv(fd, room, READ_SIZE, MSG_DONTWAIT) : 0;
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    sidecar->in.length += got > 0 ? (size_t)got : 0;
    sidecar->in_handler = true;
    if (got <= 0 || !take_lines(sidecar, before))
        sidecar->handler.ended(sidecar->handler.context);
    sidecar->in_handler = false;
    if (sidecar->closed)
        free_socket(sidecar);
}

static void on_writable(int fd, short what UNUSED, void *context)
{
    struct sidecar_socket *sidecar = context;
    ssize_t sent = sidecar->out.failed
                       ? 0
                       : send(fd, sidecar->out.data + sidecar->sent,
                              sidecar->out.length - sidecar->sent, MSG_DONTWAIT | MSG_NOSIGNAL);
    bool broken = sidecar->out.failed || (sent < 0 && errno != EAGAIN && errno != EINTR);
    sidecar->sent += sent > 0 ? (size_t)sent : 0;
    if (!broken && sidecar->sent < sidecar->out.length) {
        event_add(sidecar->writable, NULL);
        return;
    }
    if (broken)
        shutdown(fd, SHUT_RDWR);
    event_del(sidecar->writable);
    buffer_free(&sidecar->out);
    sidecar->sent = 0;
}

void sidecar_socket_send(struct sidecar_socket *sidecar, json_t *message)
{
    json_large_dump(&sidecar->out, message);
    buffer_puts(&sidecar->out, "\n");
    json_decref(message);
    on_writable(client_fd(sidecar->client), EV_WRITE, sidecar);
}

int sidecar_socket_submit(struct sidecar_socket *sidecar, json_t *message, struct error *err)
{
    size_t start = sidecar->out.length;
    json_large_dump(&sidecar->out, message);
    json_decref(message);
    buffer_puts(&sidecar->out, "\n");
    autojson json_t *accepted =
        sidecar->out.failed ? json_null()
                            : framing_parse(sidecar->out.data + start, sidecar->out.length - start,
                                            FRAMING_OWNER_LIMIT, err);
    if (!accepted)
        buffer_truncate(&sidecar->out, start);
    on_writable(client_fd(sidecar->client), EV_WRITE, sidecar);
    return accepted ? 0 : -EINVAL;
}

void sidecar_socket_pause(struct sidecar_socket *sidecar, bool paused)
{
    if (paused)
        event_del(sidecar->readable);
    else
        event_add(sidecar->readable, NULL);
}

struct sidecar_socket *sidecar_socket_open(struct event_base *base,
                                           const struct workspace *workspace, bool start,
                                           const struct sidecar_socket_handler *handler,
                                           struct error *err)
{
    autoclient struct client *client = (start ? client_open : client_open_running)(workspace, err);
    if (!client)
        return NULL;
    struct sidecar_socket *sidecar = calloc(1, sizeof *sidecar);
    if (sidecar) {
        int fd = client_fd(client);
        *sidecar =
            (struct sidecar_socket){steal_pointer(&client), *handler,
                                    event_new(base, fd, EV_READ | EV_PERSIST, on_readable, sidecar),
                                    event_new(base, fd, EV_WRITE, on_writable, sidecar)};
    }
    if (!sidecar || !sidecar->readable || !sidecar->writable ||
        event_add(sidecar->readable, NULL) < 0) {
        sidecar_socket_close(&sidecar);
        error_system(err, ENOMEM, "cannot connect to the workspace");
    }
    return sidecar;
}
