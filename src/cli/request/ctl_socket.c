#include <sys/socket.h>

#include "base/json_large.h"
#include "cli/request/ctl.h"
#include "ipc/client.h"
#include "ipc/framing.h"

/* It never blocks on sending: the sidecar may be waiting for it to take some output first. */
struct socket_way {
    struct ctl_way way;
    struct client *client;
    char *unsent;
    size_t length, sent;
};

static int send_request(struct ctl_way *way, json_t *request, struct error *err)
{
    struct socket_way *self = (struct socket_way *)way;
    struct buffer line = {0};
    json_large_dump(&line, request);
    buffer_puts(&line, "\n");
    self->length = line.length;
    if (!(self->unsent = buffer_steal(&line)))
        return error_system(err, ENOMEM, "cannot send the request");
    self->sent = 0;
    return 0;
}

static bool has_room(const struct ctl_way *way)
{
    return !((const struct socket_way *)way)->unsent;
}

static size_t watch(const struct ctl_way *way, struct pollfd *watched)
{
    const struct socket_way *self = (const struct socket_way *)way;
    *watched = (struct pollfd){client_fd(self->client), POLLIN | (self->unsent ? POLLOUT : 0)};
    return 1;
}

static int serve(struct ctl_way *way, const struct pollfd *watched, struct error *err)
{
    struct socket_way *self = (struct socket_way *)way;
    if (watched->revents & POLLOUT) {
        ssize_t sent = send(watched->fd, self->unsent + self->sent, self->length - self->sent,
                            MSG_DONTWAIT | MSG_NOSIGNAL);
        self->sent += sent > 0 ? (size_t)sent : 0;
        if (self->sent == self->length)
            free(steal_pointer(&self->unsent));
    }
    for (bool more = watched->revents & ~POLLOUT; more; more = client_has_message(self->client)) {
        autojson json_t *message = client_receive(self->client, err);
        if (!message)
            return error_value(err->number);
        way->deliver(way->context, message);
    }
    return 0;
}

static void close_way(struct ctl_way *way)
{
    struct socket_way *self = (struct socket_way *)way;
    client_close(self->client);
    free(self->unsent);
    free(self);
}

struct ctl_way *ctl_open_socket(const char *policy, struct error *err)
{
    autoclient struct client *client = client_open_policy(policy, err);
    if (!client)
        return NULL;
    struct socket_way *self = malloc(sizeof *self);
    if (!self) {
        error_fill_system(err, ENOMEM, "cannot connect");
        return NULL;
    }
    *self = (struct socket_way){
        {send_request, has_room, watch, serve, close_way, FRAMING_OWNER_LIMIT},
        steal_pointer(&client),
    };
    return &self->way;
}
