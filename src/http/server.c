/* Accepts connections, and limits those on which no request has been authenticated. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <utlist.h>

#include "base/socket.h"
#include "http/connection.h"
#include "http/loop.h"

enum {
    /* Few at a time: those accepted get to send their heads before newcomers can displace them. */
    ACCEPTS_PER_TURN = 16,
    ACCEPT_PAUSE_MS = 100,
};

static struct http_peer peer_of(const struct sockaddr_storage *address)
{
    struct http_peer peer = {{0}};
    if (address->ss_family == AF_INET) {
        memcpy(peer.bytes + 12, &((const struct sockaddr_in *)address)->sin_addr, 4);
    } else if (address->ss_family == AF_INET6) {
        const struct in6_addr *six = &((const struct sockaddr_in6 *)address)->sin6_addr;
        memcpy(peer.bytes, six, IN6_IS_ADDR_V4MAPPED(six) ? 16 : 8);
    }
    return peer;
}

static void evict(struct exchange *connection)
{
    connection->server->counters.evictions++;
    connection_close(connection);
}

static void make_room(struct http_server *server, const struct http_peer *peer)
{
    unsigned all = 0, same = 0;
    struct exchange *oldest_same = NULL;
    for (struct exchange *each = server->anonymous; each; each = each->next) {
        all++;
        if (memcmp(&each->peer, peer, sizeof *peer) == 0 && same++ == 0)
            oldest_same = each;
    }
    if (same >= HTTP_ANONYMOUS_PER_PEER)
        evict(oldest_same);
    else if (all >= HTTP_ANONYMOUS)
        evict(server->anonymous);
}

static int accept_one(int listener, bool local, struct http_peer *peer)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    if (local)
        return socket_accept(listener, SOCK_NONBLOCK);
    int fd = accept4(listener, (struct sockaddr *)&address, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return -errno;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    *peer = peer_of(&address);
    return fd;
}

static void on_ready(int socket, short what UNUSED, void *context)
{
    struct http_listener *listener = context;
    struct http_server *server = listener->server;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        struct http_peer peer = {{0}};
        int fd = accept_one(socket, listener->local, &peer);
        if (fd >= 0) {
            make_room(server, &peer);
            connection_open(server, fd, &peer, listener->local);
        } else if (fd == -EMFILE && server->anonymous) {
            evict(server->anonymous);
            return;
        } else if (fd == -EMFILE || fd == -ENFILE || fd == -ENOMEM || fd == -ENOBUFS) {
            /* The socket stays readable, so going on would spin. */
            event_del(listener->ready);
            loop_arm(listener->resume, ACCEPT_PAUSE_MS);
            return;
        } else if (fd == -EAGAIN) {
            return;
        }
    }
}

static void on_resume(int fd UNUSED, short what UNUSED, void *context)
{
    struct http_listener *listener = context;
    event_add(listener->ready, NULL);
}

int http_server_listen(struct http_server *server, int socket, bool local)
{
    autoclose int fd = socket;
    struct http_listener *listener = calloc(1, sizeof *listener);
    if (!listener)
        return -ENOMEM;
    LL_PREPEND(server->listeners, listener);
    listener->server = server;
    listener->local = local;
    listener->ready = event_new(server->base, fd, EV_READ | EV_PERSIST, on_ready, listener);
    if (!listener->ready)
        return -ENOMEM;
    evutil_make_socket_nonblocking(steal_fd(&fd));
    listener->resume = evtimer_new(server->base, on_resume, listener);
    return listener->resume && event_add(listener->ready, NULL) == 0 ? 0 : -ENOMEM;
}

struct http_server *http_server_new(struct event_base *base, const struct http_settings *settings)
{
    struct http_server *server = calloc(1, sizeof *server);
    if (server)
        *server = (struct http_server){.base = base, .settings = *settings};
    return server;
}

const struct http_counters *http_server_counters(const struct http_server *server)
{
    return &server->counters;
}

void http_server_free(struct http_server *server)
{
    if (!server)
        return;
    while (server->anonymous)
        connection_close(server->anonymous);
    while (server->authenticated)
        connection_close(server->authenticated);
    struct http_listener *listener, *next;
    LL_FOREACH_SAFE (server->listeners, listener, next) {
        autoclose int fd = listener->ready ? event_get_fd(listener->ready) : -1;
        loop_drop(&listener->ready);
        loop_drop(&listener->resume);
        free(listener);
    }
    free(server);
}
