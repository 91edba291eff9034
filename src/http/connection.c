/* Reads the requests of one connection, each within its deadline. */
#include "http/connection.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <poll.h>
#include <utlist.h>

#include "base/clock.h"
#include "http/loop.h"

enum {
    HEAD_LIMIT = 8192,
    DROPPED_LIMIT = 8192, /* a body's chunk extensions and trailers */
    READ_AHEAD = 32 << 10,
    LINGER_MS = 2000,
};

static struct exchange **list_of(struct exchange *connection)
{
    return connection->account ? &connection->server->authenticated
                               : &connection->server->anonymous;
}

void connection_charge(struct exchange *connection, size_t bytes)
{
    if (connection->account)
        connection->account->bytes += bytes - connection->charged;
    connection->charged = connection->account ? bytes : 0;
}

static void leave_account(struct exchange *connection)
{
    connection_charge(connection, 0);
    if (connection->account)
        connection->account->connections--;
    DL_DELETE(*list_of(connection), connection);
}

static void set_account(struct exchange *connection, struct http_account *account)
{
    leave_account(connection);
    connection->account = account;
    if (account)
        account->connections++;
    DL_APPEND(*list_of(connection), connection);
}

void connection_close(struct exchange *connection)
{
    if (connection->gone)
        connection->gone(connection->holder);
    leave_account(connection);
    connection->server->counters.connections--;
    if (connection->stream)
        bufferevent_free(connection->stream);
    loop_drop(&connection->deadline);
    buffer_free(&connection->body);
    buffer_free(&connection->headers);
    free(connection->head);
    free(connection);
}

static void enter(struct exchange *connection, enum connection_state state, int64_t milliseconds)
{
    connection->state = state;
    if (milliseconds >= 0)
        loop_arm(connection->deadline, milliseconds);
    else
        event_del(connection->deadline);
}

/* How long the body is known to be. That of a chunked one grows with each chunk's size. */
static uint64_t announced_length(const struct exchange *exchange)
{
    return exchange->body.length + exchange->framing.left;
}

/* Answers, and returns false, unless the limits allow the body as it is announced. */
static bool make_room(struct exchange *exchange, const struct http_account *account)
{
    unsigned long long length = announced_length(exchange);
    size_t own = account == exchange->account ? exchange->charged : 0;
    if (length > exchange->body_limit)
        exchange_refuse(
            exchange, 413, "limit_exceeded", "the body has %s%llu bytes; the limit is %zu",
            exchange->framing.is_chunked ? "at least " : "", length, exchange->body_limit);
    else if (account && account != exchange->account &&
             account->connections >= HTTP_ACCOUNT_CONNECTIONS)
        exchange_refuse(exchange, 429, "limit_exceeded",
                        "this token has %d connections open, which is the limit",
                        HTTP_ACCOUNT_CONNECTIONS);
    else if (account && account->bytes - own + length > HTTP_ACCOUNT_BYTES)
        exchange_refuse(exchange, 429, "limit_exceeded",
                        "this token would have more than %d MiB under way; wait for its replies",
                        HTTP_ACCOUNT_BYTES >> 20);
    else if (!buffer_reserve(&exchange->body, exchange->framing.left))
        exchange_refuse(exchange, 503, "unavailable", "out of memory");
    else
        return true;
    return false;
}

static void await_body(struct exchange *exchange)
{
    uint64_t length = announced_length(exchange);
    int64_t deadline_ms = exchange->body_began_ms + exchange->server->settings.head_ms +
                          (int64_t)(length * 1000 / HTTP_BODY_BYTES_PER_SECOND);
    int64_t left_ms = deadline_ms - clock_monotonic_ms();
    connection_charge(exchange, length);
    enter(exchange, CONNECTION_BODY, left_ms > 0 ? left_ms : 0);
}

void exchange_accept(struct exchange *exchange, struct http_account *account, size_t body_limit)
{
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    exchange->body_limit = body_limit;
    if (!make_room(exchange, account))
        return;
    set_account(exchange, account);
    exchange->body_began_ms = clock_monotonic_ms();
    await_body(exchange);
    if (exchange->head->expects_continue)
        bufferevent_write(exchange->stream, go_on, sizeof go_on - 1);
}

static void read_head(struct exchange *connection, struct evbuffer *input)
{
    const struct http_settings *settings = &connection->server->settings;
    struct evbuffer_ptr end = evbuffer_search(input, "\r\n\r\n", 4, NULL);
    size_t length = end.pos < 0 ? evbuffer_get_length(input) : (size_t)end.pos + 4;
    if (end.pos < 0 && length <= HEAD_LIMIT)
        return;
    enter(connection, CONNECTION_HANDLED, -1);
    if (length > HEAD_LIMIT) {
        exchange_refuse(connection, 431, "invalid_request",
                        "the request's head is longer than %d bytes", HEAD_LIMIT);
        return;
    }
    const char *text = (const char *)evbuffer_pullup(input, (ssize_t)length);
    autofree struct http_head *head = text ? http_head_parse(text, length) : NULL;
    struct error err = {.code = "unavailable", .message = "out of memory"};
    int status = head ? http_head_check(head, &err) : 503;
    if (!status && http_body_begin(&connection->framing, head, &err) < 0)
        status = 400;
    evbuffer_drain(input, length);
    if (status) {
        exchange_refuse(connection, status, err.code[0] ? err.code : "invalid_request", "%s",
                        err.message);
        return;
    }
    connection->head = steal_pointer(&head);
    settings->head(settings->context, connection);
}

/* Decodes what has come, one chunk at a time. False if the exchange has been answered. */
static bool take_input(struct exchange *connection, struct evbuffer *input)
{
    struct http_body *framing = &connection->framing;
    struct buffer *body = &connection->body;
    while (framing->state != BODY_DONE && evbuffer_get_length(input)) {
        uint64_t announced = announced_length(connection);
        const char *start = (const char *)evbuffer_pullup(input, -1), *at = start;
        if (!start) {
            exchange_refuse(connection, 503, "unavailable", "out of memory");
            return false;
        }
        ssize_t moved = http_body_read(framing, &at, start + evbuffer_get_length(input),
                                       body->data + body->length, framing->left);
        if (moved < 0) {
            exchange_refuse(connection, 400, "invalid_request", "the body has a malformed chunk");
            return false;
        }
        if (framing->dropped > DROPPED_LIMIT) {
            exchange_refuse(connection, 431, "invalid_request",
                            "the chunks' extensions and trailers are longer than %d bytes",
                            DROPPED_LIMIT);
            return false;
        }
        if (at == start)
            break;
        body->length += (size_t)moved;
        evbuffer_drain(input, (size_t)(at - start));
        if (announced_length(connection) > announced && !make_room(connection, connection->account))
            return false;
    }
    return true;
}

static void read_body(struct exchange *connection, struct evbuffer *input)
{
    const struct http_settings *settings = &connection->server->settings;
    struct buffer *body = &connection->body;
    uint64_t announced = announced_length(connection);
    if (!take_input(connection, input)) {
        buffer_free(body);
        return;
    }
    if (announced_length(connection) > announced)
        await_body(connection);
    if (connection->framing.state != BODY_DONE)
        return;
    size_t length = body->length;
    body->data[length] = '\0';
    connection->reusable = connection->head->keep_alive;
    enter(connection, CONNECTION_HANDLED, -1);
    settings->body(settings->context, connection, body->data, length);
    buffer_free(body);
}

static void on_read(struct bufferevent *stream, void *context)
{
    struct exchange *connection = context;
    struct evbuffer *input = bufferevent_get_input(stream);
    if (connection->state == CONNECTION_IDLE && evbuffer_get_length(input))
        enter(connection, CONNECTION_HEAD, connection->server->settings.head_ms);
    if (connection->state == CONNECTION_HEAD)
        read_head(connection, input);
    if (connection->state == CONNECTION_BODY)
        read_body(connection, input);
    if (connection->state == CONNECTION_LINGERING)
        evbuffer_drain(input, evbuffer_get_length(input));
    /* libevent would call again and again for as long as the input is full. */
    if (evbuffer_get_length(input) >= READ_AHEAD)
        bufferevent_disable(stream, EV_READ);
}

static void finish_response(struct exchange *connection)
{
    const struct http_settings *settings = &connection->server->settings;
    connection_charge(connection, 0);
    free(steal_pointer(&connection->head));
    if (connection->reusable && !connection->broken) {
        enter(connection, CONNECTION_IDLE,
              connection->account ? settings->idle_ms : settings->head_ms);
    } else {
        SSL *tls = bufferevent_openssl_get_ssl(connection->stream);
        if (tls)
            SSL_shutdown(tls);
        shutdown(bufferevent_getfd(connection->stream), SHUT_WR);
        enter(connection, CONNECTION_LINGERING, LINGER_MS);
    }
    connection->reusable = false;
    if (!(bufferevent_get_enabled(connection->stream) & EV_READ))
        bufferevent_enable(connection->stream, EV_READ);
    on_read(connection->stream, connection);
}

static void on_written(struct bufferevent *stream, void *context)
{
    struct exchange *connection = context;
    if (evbuffer_get_length(bufferevent_get_output(stream)))
        return;
    if (connection->state == CONNECTION_FLUSHING)
        finish_response(connection);
    else if (connection->broken)
        connection_close(connection);
    else if (connection->drained)
        connection->drained(connection->holder);
}

void connection_flush(struct exchange *connection)
{
    connection->gone = connection->drained = NULL;
    enter(connection, CONNECTION_FLUSHING, -1);
    exchange_wake(connection);
}

static void on_event(struct bufferevent *stream, short what, void *context)
{
    struct exchange *connection = context;
    /* When the server itself was slow, libevent reports the timeout and not the readiness. */
    struct pollfd peer = {bufferevent_getfd(stream), POLLOUT};
    if ((what & BEV_EVENT_TIMEOUT) && poll(&peer, 1, 0) > 0 && peer.revents == POLLOUT &&
        bufferevent_enable(stream, EV_WRITE) == 0)
        return;
    if (what & BEV_EVENT_TIMEOUT)
        connection->server->counters.timeouts++;
    /* A peer that has only finished sending still gets a response that is ready. */
    if ((what & BEV_EVENT_EOF) && (what & BEV_EVENT_READING) &&
        connection->state == CONNECTION_FLUSHING)
        connection->reusable = false;
    else if (!(what & BEV_EVENT_CONNECTED))
        connection_close(connection);
}

static void on_deadline(int fd UNUSED, short what UNUSED, void *context)
{
    struct exchange *connection = context;
    bool late = connection->state == CONNECTION_HEAD || connection->state == CONNECTION_BODY;
    connection->server->counters.timeouts += late;
    if (connection->state == CONNECTION_BODY)
        exchange_refuse(connection, 408, "limit_exceeded", "the body came slower than %d KiB/s",
                        HTTP_BODY_BYTES_PER_SECOND >> 10);
    else
        connection_close(connection);
}

static struct bufferevent *open_stream(struct http_server *server, int fd, bool local)
{
    const int options = BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS;
    if (local || !server->settings.tls)
        return bufferevent_socket_new(server->base, fd, options);
    SSL *tls = SSL_new(server->settings.tls);
    return tls ? bufferevent_openssl_socket_new(server->base, fd, tls, BUFFEREVENT_SSL_ACCEPTING,
                                                options)
               : NULL;
}

void connection_open(struct http_server *server, int fd, const struct http_peer *peer, bool local)
{
    autoclose int socket = fd;
    struct exchange *connection = calloc(1, sizeof *connection);
    if (!connection)
        return;
    *connection = (struct exchange){.server = server, .peer = *peer, .local = local};
    DL_APPEND(server->anonymous, connection);
    server->counters.connections++;
    connection->deadline = evtimer_new(server->base, on_deadline, connection);
    connection->stream = connection->deadline ? open_stream(server, fd, local) : NULL;
    if (!connection->stream) {
        connection_close(connection);
        return;
    }
    steal_fd(&socket);
    struct timeval stalled = loop_timeval(server->settings.idle_ms);
    bufferevent_setcb(connection->stream, on_read, on_written, on_event, connection);
    bufferevent_setwatermark(connection->stream, EV_READ, 0, READ_AHEAD);
    bufferevent_set_max_single_write(connection->stream, 256 << 10);
    bufferevent_set_timeouts(connection->stream, NULL, &stalled);
    bufferevent_enable(connection->stream, EV_READ);
    enter(connection, CONNECTION_HEAD, server->settings.head_ms);
}
