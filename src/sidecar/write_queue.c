#include "sidecar/write_queue.h"

#include "sidecar/sidecar.h"
#include <event2/buffer.h>
#include <sys/socket.h>

/* Ends the connection, so that its reader notices and cleans up. */
static void fail(struct write_queue *queue)
{
    evbuffer_drain(queue->pending, evbuffer_get_length(queue->pending));
    shutdown(queue->fd, SHUT_RDWR);
}

static void on_writable(evutil_socket_t fd, short what UNUSED, void *context)
{
    struct write_queue *queue = context;
    if (evbuffer_write(queue->pending, fd) < 0 && errno != EAGAIN && errno != EINTR)
        fail(queue);
    if (evbuffer_get_length(queue->pending) == 0)
        event_del(queue->writable);
    if (queue->drained)
        queue->drained(queue->context);
}

int write_queue_open(struct write_queue *queue)
{
    queue->pending = evbuffer_new();
    queue->writable = event_new(sidecar.loop, queue->fd, EV_WRITE | EV_PERSIST, on_writable, queue);
    return queue->pending && queue->writable ? 0 : -ENOMEM;
}

void write_queue_send(struct write_queue *queue, const struct buffer *data)
{
    ssize_t sent = 0;
    if (!data->failed && evbuffer_get_length(queue->pending) == 0)
        sent = send(queue->fd, data->data, data->length, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && (errno == EAGAIN || errno == EINTR))
        sent = 0;
    if (!data->failed && (size_t)sent == data->length)
        return;
    if (data->failed || sent < 0 ||
        evbuffer_add(queue->pending, data->data + sent, data->length - (size_t)sent) < 0 ||
        event_add(queue->writable, NULL) < 0)
        fail(queue);
}

void write_queue_close(struct write_queue *queue)
{
    if (queue->writable)
        event_free(queue->writable);
    if (queue->pending)
        evbuffer_free(queue->pending);
    close_fd(&queue->fd);
}
