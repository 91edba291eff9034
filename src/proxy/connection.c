/*
 * One connection leads to one host, which is checked before anything is sent. A plain request is
 * passed on with "Connection: close" in both directions, so no client sends one for another host.
 */
#include <netinet/tcp.h>
#include <pthread.h>
#include <string.h>
#include <strings.h>

#include "base/json.h"
#include "base/socket.h"
#include "base/text.h"
#include "proxy/dial.h"
#include "proxy/internal.h"
#include "proxy/netns.h"
#include "proxy/relay.h"
#include "proxy/request.h"
#include "proxy/stand_in.h"

enum {
    HEAD_SECONDS = 60,
    ADMITTED_MAX = 1024,
    CHUNK = 65536,
    HTTP_PORT = 80,
};

static void note_admitted(const char *authority)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static json_t *admitted; /* a set of HOST:PORT */
    pthread_mutex_lock(&lock);
    admitted = admitted ?: json_object();
    if (!json_object_get(admitted, authority) && json_object_size(admitted) < ADMITTED_MAX &&
        json_object_set_new(admitted, authority, json_true()) == 0)
        proxy_settings->report(authority, NULL, NULL);
    pthread_mutex_unlock(&lock);
}

struct route_denial connection_refuse(const struct host_list *list, const char *host, uint16_t port,
                                      const char *unlisted)
{
    struct route_denial denial;
    route_explain(list, host, port, unlisted, &denial);
    proxy_settings->report(denial.target, denial.reason, denial.hint);
    return denial;
}

/*
 * The one check, for every kind of client. It puts the host in place of an address that stands for
 * one. A refusal is -EACCES, has been reported, and has its hint in the message.
 */
static int admit(struct proxy_request *request, struct proxy_route *route, struct error *err)
{
    autohostlist struct host_list list = {0};
    route_read_list(&list);
    struct host_pattern *to = &request->to;
    const union route_address address = netns_address(to->host, to->port);
    if (address.any.sa_family != AF_UNSPEC)
        proxy_request_aim(request, stand_in_host(&list.network, &address).text, to->port);
    int result = route_find(&list.network, to->host, to->port, request->tunnel, route, err);
    if (result != -EACCES) {
        note_admitted(request->authority);
        return result;
    }
    struct route_denial denial = connection_refuse(&list, to->host, to->port, route->unlisted);
    return error_set(err, EACCES, "%s%s%s", denial.reason, *denial.hint ? "; hint: " : "",
                     denial.hint);
}

static void limit_wait(int fd, int seconds)
{
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){seconds}, sizeof(struct timeval));
}

static void refuse(int client, const char *status, const char *about, const char *reason)
{
    autofree char *raw = text_format("sbxfs: %s: %s", about, reason);
    autofree char *line = raw ? text_escape(raw) : NULL;
    autofree char *reply = line
                               ? text_format("HTTP/1.1 %s\r\nContent-Type: text/plain\r\n"
                                             "Content-Length: %zu\r\nConnection: close\r\n\r\n%s\n",
                                             status, strlen(line) + 1, line)
                               : NULL;
    if (!reply || socket_send(client, reply, strlen(reply), -1) < 0)
        return;
    /* Closing with data unread would reset the connection, and could lose the reply. */
    shutdown(client, SHUT_WR);
    limit_wait(client, 1);
    char unread[4096];
    while (recv(client, unread, sizeof unread, 0) > 0)
        continue;
}

static ssize_t receive_more(int fd, struct buffer *data)
{
    char *room = buffer_reserve(data, CHUNK);
    ssize_t got = room ? recv(fd, room, CHUNK, 0) : -1;
    if (got > 0)
        data->length += (size_t)got;
    return got;
}

/* Reads until `data` starts with a whole head, and returns its length; 0 if there is none. */
static size_t read_head(int fd, struct buffer *data)
{
    for (size_t searched = 0;;) {
        size_t length =
            data->length ? http_head_length(data->data + searched, data->length - searched) : 0;
        if (length)
            return searched + length <= PROXY_HEAD_MAX ? searched + length : 0;
        searched = data->length > 2 ? data->length - 2 : 0;
        if (data->length >= PROXY_HEAD_MAX || receive_more(fd, data) <= 0)
            return 0;
    }
}

/* It answers a bad request itself. */
static int read_request(struct relay *relay, struct proxy_request *request)
{
    struct error err;
    limit_wait(relay->client, HEAD_SECONDS);
    size_t length = read_head(relay->client, &relay->up);
    if (!length && relay->up.length >= PROXY_HEAD_MAX)
        refuse(relay->client, "431 Request Header Fields Too Large", "proxy",
               "a request's head is limited to 64 KiB");
    if (!length)
        return -EPROTO;
    if (proxy_request_parse(request, relay->up.data, length, &err) < 0) {
        refuse(relay->client, "400 Bad Request", "proxy", err.message);
        return -EPROTO;
    }
    buffer_consume(&relay->up, length);
    return 0;
}

static int await_tunnel(struct relay *relay, struct error *err)
{
    limit_wait(relay->server, HEAD_SECONDS);
    size_t length = read_head(relay->server, &relay->down);
    autofree struct http_head *response = http_head_parse(relay->down.data, length);
    int status = response ? response->status : 0;
    if (status / 100 != 2)
        return error_set(err, ECONNREFUSED, "the host's proxy refused it (status %d)", status);
    buffer_consume(&relay->down, length);
    return 0;
}

/* Connects relay->server, and does all that has to precede the client's own bytes. */
static int connect_to_host(const struct proxy_request *request, const struct proxy_route *route,
                           struct relay *relay, struct error *err)
{
    autobuffer struct buffer credentials = {0}, head = {0};
    /* The reply would repeat the request, with the password of the host's proxy. */
    if (route->upstream && !request->tunnel && strcasecmp(request->head->method, "TRACE") == 0)
        return error_set(err, EPERM, "TRACE is not passed to the host's proxy");
    relay->server = route->upstream ? dial_upstream(route->upstream, &credentials, err)
                                    : dial_route(route, err);
    if (relay->server < 0)
        return relay->server;
    if (request->tunnel && !route->upstream)
        return 0;
    proxy_request_format(request, route->upstream ? credentials.data ?: "" : NULL, &head);
    int result = head.failed ? -ENOMEM : socket_send(relay->server, head.data, head.length, -1);
    if (result < 0)
        return error_system(err, result, "cannot send the request");
    return request->tunnel ? await_tunnel(relay, err) : 0;
}

static void relay_to_host(const struct proxy_request *request, const struct proxy_route *route,
                          struct relay *relay)
{
    struct route_hold *hold =
        route_hold(request->to.host, request->to.port, route, relay->client, relay->server);
    relay->is_http = !request->tunnel;
    relay_set_reset(relay->client, true);
    if (hold)
        relay_run(relay);
    route_release(hold);
}

static void serve_proxy_client(struct relay *relay, struct proxy_request *request)
{
    static const char established[] = "HTTP/1.1 200 Connection established\r\n\r\n";
    if (read_request(relay, request) < 0)
        return;
    struct error err;
    struct proxy_route route;
    int result = admit(request, &route, &err);
    if (result == -EACCES)
        refuse(relay->client, "403 Forbidden", request->authority, err.message);
    else if (result < 0 || connect_to_host(request, &route, relay, &err) < 0)
        refuse(relay->client, "502 Bad Gateway", request->authority, err.message);
    else if (!request->tunnel ||
             socket_send(relay->client, established, strlen(established), -1) == 0)
        relay_to_host(request, &route, relay);
}

/* Such a client can be told only by a reset, so a failure to connect is reported too. */
static void serve_direct_client(struct relay *relay, struct proxy_request *request,
                                const union route_address *address)
{
    struct error err;
    struct proxy_route route;
    proxy_request_aim(request, route_address_text(address).text, netns_port(address));
    /* Few upstream proxies take a CONNECT to the port of plain HTTP. */
    request->tunnel = request->to.port != HTTP_PORT;
    int result = admit(request, &route, &err);
    request->tunnel |= !route.upstream;
    if (result == 0 && !request->tunnel) {
        if (read_request(relay, request) < 0)
            return;
        /* The client can take its time, and the list may have lost the host meanwhile. */
        result = admit(request, &route, &err);
    }
    bool is_refused = result == -EACCES;
    if (result == 0 && (result = connect_to_host(request, &route, relay, &err)) == 0) {
        relay_to_host(request, &route, relay);
        return;
    }
    if (!is_refused)
        proxy_settings->report(request->authority, err.message,
                               "the network list admits this; try it from outside the sandbox");
    relay_set_reset(relay->client, true);
}

static int connect_inside(const char *loopback, uint16_t port)
{
    const union route_address address = netns_address(loopback, port);
    autoclose int fd = netns_open(proxy_settings->sockets, NETNS_CLIENT, &address);
    if (fd < 0 || connect(fd, &address.any, sizeof address) < 0)
        return -ECONNREFUSED;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return steal_fd(&fd);
}

static void serve_published_client(struct relay *relay, uint16_t port)
{
    relay->is_published = true;
    relay_set_reset(relay->client, true);
    if ((relay->server = connect_inside("127.0.0.1", port)) >= 0 ||
        (relay->server = connect_inside("::1", port)) >= 0)
        relay_run(relay);
}

void connection_serve(const struct listener *listener, int client, int ending)
{
    struct relay relay = {client, -1, .ending = ending};
    struct proxy_request request = {0};
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (listener->type == LISTENER_PROXY)
        serve_proxy_client(&relay, &request);
    else if (listener->type == LISTENER_HOST)
        serve_direct_client(&relay, &request, &listener->address);
    else
        serve_published_client(&relay, netns_port(&listener->address));
    free(request.head);
    buffer_free(&relay.up);
    buffer_free(&relay.down);
    close_fd(&relay.server);
    close_fd(&relay.client);
}
