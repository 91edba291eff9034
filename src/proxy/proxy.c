/*
 * One connection leads to one host, which is checked before anything is sent. A plain request is
 * passed on with "Connection: close" in both directions, so no client sends one for another host.
 */
#include "proxy/proxy.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <strings.h>

#include "base/json.h"
#include "base/shell.h"
#include "base/socket.h"
#include "base/text.h"
#include "policy/match/verdict.h"
#include "proxy/dial.h"
#include "proxy/request.h"

enum {
    CLIENTS_MAX = 256, /* more wait in the listener's queue */
    HEAD_SECONDS = 60,
    ADMITTED_MAX = 1024,
    CHUNK = 65536,
};

static struct {
    const struct policy_network *network;
    bool builtin;
    proxy_report_fn *report;
    sem_t free_slots;
    pthread_mutex_t lock;
    json_t *admitted; /* a set of HOST:PORT */
} proxy = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void note_admitted(const char *authority)
{
    pthread_mutex_lock(&proxy.lock);
    if (!json_object_get(proxy.admitted, authority) &&
        json_object_size(proxy.admitted) < ADMITTED_MAX &&
        json_object_set_new(proxy.admitted, authority, json_true()) == 0)
        proxy.report(authority, NULL, NULL);
    pthread_mutex_unlock(&proxy.lock);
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

struct flow {
    int from, to;
    struct buffer data; /* read, and yet to be sent */
};

static bool flush(struct flow *flow, size_t length)
{
    bool sent = socket_send(flow->to, flow->data.data, length, -1) == 0;
    if (length)
        buffer_consume(&flow->data, length);
    return sent;
}

static void *copy_until_eof(void *context)
{
    struct flow *flow = context;
    while (flush(flow, flow->data.length) && receive_more(flow->from, &flow->data) > 0)
        continue;
    shutdown(flow->to, SHUT_WR);
    return NULL;
}

/* Passes on interim responses as they are, and then the head of the final one. */
static bool pass_response_head(struct flow *down)
{
    for (size_t length; (length = read_head(down->from, &down->data));) {
        autofree struct http_head *response = http_head_parse(down->data.data, length);
        if (!response)
            return false;
        int status = response->status;
        if (status == 0 || status == 101)
            break;
        if (status < 200 && !flush(down, length))
            return false;
        if (status < 200)
            continue;
        autobuffer struct buffer head = {0};
        proxy_response_format(response, &head);
        buffer_consume(&down->data, length);
        return !head.failed && socket_send(down->to, head.data, head.length, -1) == 0;
    }
    return true;
}

static void relay(struct flow *up, struct flow *down, bool tunnel)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, copy_until_eof, up) != 0)
        return;
    if (tunnel || pass_response_head(down))
        copy_until_eof(down);
    /* A client may go on sending after the host has finished, but it may not idle for ever. */
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += HEAD_SECONDS;
    if (pthread_timedjoin_np(thread, NULL, &deadline) == 0)
        return;
    shutdown(up->from, SHUT_RDWR);
    shutdown(up->to, SHUT_RDWR);
    pthread_join(thread, NULL);
}

static int await_tunnel(struct flow *down, struct error *err)
{
    limit_wait(down->from, HEAD_SECONDS);
    size_t length = read_head(down->from, &down->data);
    autofree struct http_head *response = http_head_parse(down->data.data, length);
    int status = response ? response->status : 0;
    if (status / 100 != 2)
        return error_set(err, ECONNREFUSED, "the host's proxy refused it (status %d)", status);
    limit_wait(down->from, 0);
    buffer_consume(&down->data, length);
    return 0;
}

/* Connects down->from, and does all that has to precede the client's own bytes. */
static int connect_to_host(const struct proxy_request *request, const struct proxy_route *route,
                           struct flow *down, struct error *err)
{
    autobuffer struct buffer credentials = {0}, head = {0};
    /* The reply would repeat the request, with the password of the host's proxy. */
    if (route->upstream && !request->tunnel && strcasecmp(request->head->method, "TRACE") == 0)
        return error_set(err, EPERM, "TRACE is not passed to the host's proxy");
    down->from = route->upstream ? dial_upstream(route->upstream, &credentials, err)
                                 : dial_route(route, err);
    if (down->from < 0)
        return down->from;
    if (request->tunnel && !route->upstream)
        return 0;
    proxy_request_format(request, route->upstream ? credentials.data ?: "" : NULL, &head);
    int result = head.failed ? -ENOMEM : socket_send(down->from, head.data, head.length, -1);
    if (result < 0)
        return error_system(err, result, "cannot send the request");
    return request->tunnel ? await_tunnel(down, err) : 0;
}

/* The caller frees it. */
static char *hint_for(const struct proxy_request *request, const struct proxy_route *route)
{
    bool is_v6 = strchr(route->unlisted, ':');
    autofree char *address = text_format("%s%s%s:%u", is_v6 ? "[" : "", route->unlisted,
                                         is_v6 ? "]" : "", request->to.port);
    const char *entry = *route->unlisted && address ? address : request->authority;
    autobuffer struct buffer hint = {0};
    buffer_puts(&hint, *route->unlisted ? "if the session may reach that address, add " : "add ");
    if (proxy.builtin) {
        buffer_puts(&hint, "--net ");
        shell_quote(&hint, entry);
        buffer_puts(&hint, ", or list it under `network` in " HINT_CONFIG);
    } else {
        buffer_printf(&hint, "\"%s\" to `network` in the profile", entry);
    }
    return buffer_steal(&hint);
}

static void forward(const struct proxy_request *request, struct flow *up)
{
    static const char established[] = "HTTP/1.1 200 Connection established\r\n\r\n";
    int client = up->from;
    struct error err;
    struct proxy_route route;
    int result = route_find(proxy.network, request->to.host, request->to.port, request->tunnel,
                            &route, &err);
    if (result == -EACCES) {
        autofree char *hint = hint_for(request, &route);
        autofree char *text = hint ? text_format("%s; hint: %s", err.message, hint) : NULL;
        proxy.report(request->authority, err.message, hint);
        refuse(client, "403 Forbidden", request->authority, text ?: err.message);
        return;
    }
    note_admitted(request->authority);
    struct flow down = {.from = -1, .to = client};
    if (result < 0 || connect_to_host(request, &route, &down, &err) < 0) {
        refuse(client, "502 Bad Gateway", request->authority, err.message);
    } else if (!request->tunnel || socket_send(client, established, strlen(established), -1) == 0) {
        up->to = down.from;
        relay(up, &down, request->tunnel);
    }
    close_fd(&down.from);
    buffer_free(&down.data);
}

static void *serve_client(void *context)
{
    struct flow up = {.from = (int)(intptr_t)context};
    struct proxy_request request = {0};
    struct error err;
    setsockopt(up.from, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    limit_wait(up.from, HEAD_SECONDS);
    size_t length = read_head(up.from, &up.data);
    limit_wait(up.from, 0);
    if (!length && up.data.length >= PROXY_HEAD_MAX) {
        refuse(up.from, "431 Request Header Fields Too Large", "proxy",
               "a request's head is limited to 64 KiB");
    } else if (length && proxy_request_parse(&request, up.data.data, length, &err) < 0) {
        refuse(up.from, "400 Bad Request", "proxy", err.message);
    } else if (length) {
        buffer_consume(&up.data, length);
        forward(&request, &up);
    }
    free(request.head);
    buffer_free(&up.data);
    close(up.from);
    sem_post(&proxy.free_slots);
    return NULL;
}

_Noreturn void proxy_serve(int listener, const struct policy_network *network, bool builtin,
                           proxy_report_fn *report_host)
{
    proxy.network = network;
    proxy.builtin = builtin;
    proxy.report = report_host;
    proxy.admitted = json_object();
    sem_init(&proxy.free_slots, 0, CLIENTS_MAX);
    for (;;) {
        TEMP_FAILURE_RETRY(sem_wait(&proxy.free_slots));
        int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        pthread_t thread;
        if (client >= 0 &&
            pthread_create(&thread, NULL, serve_client, (void *)(intptr_t)client) == 0) {
            pthread_detach(thread);
            continue;
        }
        /* Out of descriptors or threads: give other clients time to finish. */
        close_fd(&client);
        sem_post(&proxy.free_slots);
        poll(NULL, 0, 100);
    }
}
