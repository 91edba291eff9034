#include <sys/socket.h>

#include "base/json_large.h"
#include "ipc/client.h"
#include "ipc/framing.h"
#include "ipc/transport.h"

/* It never blocks on sending: the sidecar may be waiting for it to take some output first. */
struct socket_transport {
    struct ipc_transport transport;
    struct client *client;
    char *unsent;
    size_t length, sent;
};

static int send_request(struct ipc_transport *transport, json_t *request, struct error *err)
{
    struct socket_transport *self = (struct socket_transport *)transport;
    struct buffer line = {0};
    json_large_dump(&line, request);
    buffer_puts(&line, "\n");
    self->length = line.length;
    if (!(self->unsent = buffer_steal(&line)))
        return error_system(err, ENOMEM, "cannot send the request");
    self->sent = 0;
    return 0;
}

static bool has_room(const struct ipc_transport *transport)
{
    return !((const struct socket_transport *)transport)->unsent;
}

static size_t watch(const struct ipc_transport *transport, struct pollfd *watched)
{
    const struct socket_transport *self = (const struct socket_transport *)transport;
    *watched = (struct pollfd){client_fd(self->client), POLLIN | (self->unsent ? POLLOUT : 0)};
    return 1;
}

static int serve(struct ipc_transport *transport, const struct pollfd *watched, struct error *err)
{
    struct socket_transport *self = (struct socket_transport *)transport;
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
        transport->deliver(transport->context, message);
    }
    return 0;
}

static void close_transport(struct ipc_transport *transport)
{
    struct socket_transport *self = (struct socket_transport *)transport;
    client_close(self->client);
    free(self->unsent);
    free(self);
}

struct ipc_transport *transport_open_socket(const char *policy, struct error *err)
{
    autoclient struct client *client = client_open_policy(policy, err);
    if (!client)
        return NULL;
    struct socket_transport *self = malloc(sizeof *self);
    if (!self) {
        error_fill_system(err, ENOMEM, "cannot connect");
        return NULL;
    }
    *self = (struct socket_transport){
        {send_request, has_room, watch, serve, close_transport, FRAMING_OWNER_LIMIT},
        steal_pointer(&client),
    };
    return &self->transport;
}
