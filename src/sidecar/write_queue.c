#include <sys/socket.h>

#include "sidecar/state.h"

/* Ends the connection, so that its reader notices and cleans up. */
static void give_up(struct outlet *outlet)
{
    evbuffer_drain(outlet->queue, evbuffer_get_length(outlet->queue));
    shutdown(outlet->fd, SHUT_RDWR);
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct outlet *outlet = context;
    if (evbuffer_write(outlet->queue, fd) < 0 && errno != EAGAIN && errno != EINTR)
        give_up(outlet);
    if (evbuffer_get_length(outlet->queue) == 0)
        event_del(outlet->writable);
    if (outlet->drained)
        outlet->drained(outlet->context);
}

int outlet_open(struct outlet *outlet)
{
    outlet->queue = evbuffer_new();
    outlet->writable =
        event_new(sidecar.loop, outlet->fd, EV_WRITE | EV_PERSIST, on_writable, outlet);
    return outlet->queue && outlet->writable ? 0 : -ENOMEM;
}

void outlet_send(struct outlet *outlet, const struct buffer *data)
{
    ssize_t sent = 0;
    if (!data->failed && evbuffer_get_length(outlet->queue) == 0)
        sent = send(outlet->fd, data->data, data->length, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && (errno == EAGAIN || errno == EINTR))
        sent = 0;
    if (!data->failed && (size_t)sent == data->length)
        return;
    if (data->failed || sent < 0 ||
        evbuffer_add(outlet->queue, data->data + sent, data->length - (size_t)sent) < 0 ||
        event_add(outlet->writable, NULL) < 0)
        give_up(outlet);
}

void outlet_close(struct outlet *outlet)
{
    if (outlet->writable)
        event_free(outlet->writable);
    if (outlet->queue)
        evbuffer_free(outlet->queue);
    close_fd(&outlet->fd);
}
