#include "proxy/relay.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "proxy/request.h"

enum {
    CHUNK = 65536,
    IDLE_MS = 60000,  /* for a client that neither sends nor closes once the server has finished */
    UNREAD_MS = 5000, /* for a peer that does not read what came before a reset */
    DELIVERY_CHECK_MS = 2,
};

/* One socket, and what has been read from it. */
struct relay_side {
    int fd;
    struct buffer *data;
    size_t ready;     /* how much of `data` can be sent on as it is */
    bool awaits_head; /* of a final response */
    bool has_ended;   /* there is no more to read */
    bool is_passed;   /* and the other side has been sent all of it */
    int error;        /* it takes no more data */
    bool has_hung_up;
};

void relay_set_reset(int fd, bool resets)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){resets, 0}, sizeof(struct linger));
}

/* A socket reports its error only once. EPIPE is a reset that came after an orderly end. */
static bool was_cut_off(const struct relay_side *side)
{
    return side->error && side->error != EPIPE;
}

/* Interim responses pass as they are. Returns false for a head that is too long. */
static bool rewrite_head(struct relay_side *side)
{
    struct buffer *data = side->data;
    while (side->awaits_head && data->length > side->ready) {
        const char *start = data->data + side->ready;
        size_t left = data->length - side->ready, length = http_head_length(start, left);
        if (!length || length > PROXY_HEAD_MAX)
            return left < PROXY_HEAD_MAX;
        autofree struct http_head *response = http_head_parse(start, length);
        if (!response)
            return false;
        if (response->status >= 200) {
            struct buffer changed = {0};
            buffer_append(&changed, data->data, side->ready);
            proxy_response_format(response, &changed);
            buffer_append(&changed, start + length, left - length);
            buffer_free(data);
            *data = changed;
        }
        side->awaits_head =
            response->status > 0 && response->status < 200 && response->status != 101;
        side->ready += length;
    }
    return !data->failed;
}

static bool release_data(struct relay_side *side)
{
    if (!rewrite_head(side))
        return false;
    if (!side->awaits_head || side->has_ended)
        side->ready = side->data->length;
    return true;
}

static bool receive(struct relay_side *side)
{
    char *room = buffer_reserve(side->data, CHUNK);
    if (!room)
        return false;
    ssize_t got = recv(side->fd, room, CHUNK, MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN)
        return true;
    if (got < 0)
        side->error = side->error ?: errno;
    side->has_ended = got <= 0;
    side->data->length += got > 0 ? (size_t)got : 0;
    return release_data(side);
}

static void pass_on(struct relay_side *from, struct relay_side *to)
{
    if (from->ready && !to->error) {
        ssize_t sent = send(to->fd, from->data->data, from->ready, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            to->error = errno;
        if (sent > 0) {
            buffer_consume(from->data, (size_t)sent);
            from->ready -= (size_t)sent;
        }
    }
    if (from->has_ended && !from->ready && !from->is_passed) {
        from->is_passed = true;
        if (!was_cut_off(from))
            shutdown(to->fd, SHUT_WR);
    }
}

/* A socket that is not being read is still watched for a reset, until it has hung up. */
static struct pollfd watch(const struct relay_side *side, const struct relay_side *other)
{
    short events = (short)((side->has_ended || side->ready || other->error ? 0 : POLLIN) |
                           (other->ready && !side->error ? POLLOUT : 0));
    return (struct pollfd){events || !side->has_hung_up ? side->fd : -1, events};
}

static bool handle(struct relay_side *side, const struct pollfd *event)
{
    if (event->revents & POLLERR && !side->error)
        getsockopt(side->fd, SOL_SOCKET, SO_ERROR, &side->error, &(socklen_t){sizeof(int)});
    side->has_hung_up |= (event->revents & (POLLERR | POLLHUP)) != 0;
    return !(event->events & POLLIN) || !(event->revents & ~POLLOUT) || receive(side);
}

/* A reset would drop whatever the peer has not yet acknowledged. */
static void await_delivery(const struct relay_side *to)
{
    int64_t deadline = clock_monotonic_ms() + UNREAD_MS;
    struct pollfd failure = {to->fd};
    int left;
    while (!to->error && ioctl(to->fd, SIOCOUTQ, &left) == 0 && left > 0 &&
           !(failure.revents & POLLERR) && clock_monotonic_ms() < deadline) {
        poll(NULL, 0, DELIVERY_CHECK_MS);
        poll(&failure, 1, 0);
    }
}

/* Returns whether both directions have ended in order. */
static bool copy(struct relay_side *client, struct relay_side *server, const struct relay *relay)
{
    const struct relay_side *inside = relay->is_published ? server : client;
    const struct relay_side *outside = relay->is_published ? client : server;
    for (int ending = relay->ending;;) {
        pass_on(client, server);
        pass_on(server, client);
        const struct relay_side *failed = client->error ? client : server->error ? server : NULL;
        if (client->error && server->error)
            return false;
        if (failed && failed->is_passed) {
            await_delivery(failed == client ? server : client);
            return false;
        }
        if (!failed && client->is_passed && server->is_passed)
            return true;
        if (ending < 0 && inside->is_passed) {
            await_delivery(outside);
            return !failed;
        }
        struct pollfd fds[] = {watch(client, server), watch(server, client), {ending, POLLIN}};
        int limit = failed ? UNREAD_MS : server->is_passed && !client->ready ? IDLE_MS : -1;
        int count = poll(fds, ARRAY_SIZE(fds), limit);
        if (count == 0)
            return !failed;
        if (count < 0 || !handle(client, &fds[0]) || !handle(server, &fds[1]))
            return false;
        if (fds[2].revents)
            ending = -1;
    }
}

void relay_run(struct relay *relay)
{
    struct relay_side client = {relay->client, &relay->up};
    struct relay_side server = {relay->server, &relay->down, .awaits_head = relay->is_http};
    /* From the start, so that it holds if this process is killed. */
    relay_set_reset(client.fd, true);
    relay_set_reset(server.fd, true);
    if (release_data(&client) && release_data(&server) && copy(&client, &server, relay)) {
        relay_set_reset(client.fd, false);
        relay_set_reset(server.fd, false);
    }
}
