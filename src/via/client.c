#include "via/client.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/socket.h"
#include "base/text.h"
#include "via/record.h"
#include "via/reply.h"

enum {
    READ_SIZE = 64 << 10,
    IDLE_MS = 600000,    /* between requests; longer than clients keep a connection */
    STRANGER_MS = 10000, /* for the first request, where anyone can connect */
    LINGER_MS = 2000,
    PAUSE_MS = 50, /* an upstream that is silent for this long has paused */
    /* A client that has stopped sending has most likely left. It may wait this long for a byte. */
    ABANDONED_MS = 2000,
};

struct client {
    int fd;
    const char *credential;
    const struct upstream *upstream;
    struct buffer in; /* read, and not yet used */
    bool at_end;      /* it sends no more */
};

struct exchange {
    struct client *client;
    struct via_request request;
    struct via_record record;
    struct via_reply reply;
    struct buffer reply_head;
    bool keep_alive;
    bool starved;     /* libcurl waits for more of the request's body */
    int64_t heard_ms; /* when either side last sent something */
    int status;       /* to answer, if the exchange fails before a reply has started */
    struct error err;
};

static bool fail(struct exchange *exchange, int status, const char *reason)
{
    if (!exchange->status) {
        exchange->status = status;
        error_fill(&exchange->err, EIO, "", "%s", reason);
    }
    return false;
}

static void receive(struct client *client)
{
    char *room = buffer_reserve(&client->in, READ_SIZE);
    ssize_t got = room ? recv(client->fd, room, READ_SIZE, MSG_DONTWAIT) : 0;
    if (got > 0)
        client->in.data[client->in.length += (size_t)got] = '\0';
    else
        client->at_end = got == 0 || errno != EAGAIN;
}

static bool receive_by(struct client *client, int64_t deadline_ms)
{
    int64_t left = deadline_ms - clock_monotonic_ms();
    if (client->at_end || left <= 0 ||
        poll(&(struct pollfd){client->fd, POLLIN}, 1, (int)left) <= 0)
        return false;
    receive(client);
    return true;
}

/* The length of the next request's head; 0 if none comes, and SIZE_MAX if it is too long. */
static size_t await_head(struct client *client, int timeout_ms)
{
    struct buffer *in = &client->in;
    int64_t deadline = clock_monotonic_ms() + timeout_ms;
    size_t searched = 0;
    do {
        size_t blank = in->length ? strspn(in->data, "\r\n") : 0;
        if (blank)
            buffer_consume(in, blank);
        size_t length =
            in->length ? http_head_length(in->data + searched, in->length - searched) : 0;
        if (length ? searched + length > VIA_HEAD_MAX : in->length >= VIA_HEAD_MAX)
            return SIZE_MAX;
        if (length)
            return searched + length;
        searched = in->length > 2 ? in->length - 2 : 0;
    } while (receive_by(client, deadline));
    return 0;
}

static size_t on_upload(char *out, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    struct via_body *body = &exchange->request.body;
    ssize_t moved = via_body_read(body, &exchange->client->in, out, size * count);
    if (moved > 0 || (moved == 0 && body->framing.state == BODY_DONE))
        return (size_t)moved;
    if (moved < 0 || exchange->client->at_end) {
        fail(exchange, 400, "the request's body is malformed or cut off");
        return CURL_READFUNC_ABORT;
    }
    exchange->starved = true;
    return CURL_READFUNC_PAUSE;
}

static bool start_reply(struct exchange *exchange)
{
    autofree struct http_head *head = via_reply_parse(exchange->reply.mask, &exchange->reply_head);
    buffer_truncate(&exchange->reply_head, 0);
    if (!head)
        return fail(exchange, 502, "the upstream's reply is malformed, or has an unknown encoding");
    if (head->status < 200)
        return true;
    via_record_end(&exchange->record, head->status, NULL);
    /* After such a status libcurl sends no more of the body. */
    exchange->keep_alive &= head->status < 300 || exchange->request.body.framing.state == BODY_DONE;
    return via_reply_start(&exchange->reply, head, exchange->keep_alive);
}

/* Lines that come after the head are trailers, which are dropped. */
static size_t on_header(char *line, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    size_t length = size * count;
    if (exchange->reply.started)
        return length;
    buffer_append(&exchange->reply_head, line, length);
    if (exchange->reply_head.length > VIA_HEAD_MAX)
        return fail(exchange, 502, "the head of the upstream's reply is over 64 KiB");
    bool is_last = length <= 2 && (*line == '\r' || *line == '\n');
    return !is_last || start_reply(exchange) ? length : 0;
}

static size_t on_download(char *data, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    exchange->heard_ms = clock_monotonic_ms();
    return exchange->reply.started && via_reply_write(&exchange->reply, data, size * count)
               ? size * count
               : 0;
}

/* Waits until either side has something. False if the exchange is to be given up. */
static bool await_progress(struct exchange *exchange, CURLM *multi, CURL *curl)
{
    struct client *client = exchange->client;
    int64_t silence = clock_monotonic_ms() - exchange->heard_ms;
    if (client->at_end && silence >= ABANDONED_MS)
        return fail(exchange, 400, "the client has closed the connection");
    if (silence >= PAUSE_MS && !via_reply_flush(&exchange->reply))
        return false;
    struct curl_waitfd input = {client->fd, CURL_WAIT_POLLIN};
    bool listens = !client->at_end && client->in.length < READ_SIZE;
    int timeout = exchange->reply.held.length || client->at_end ? PAUSE_MS : IDLE_MS;
    if (curl_multi_poll(multi, &input, listens, timeout, NULL) != CURLM_OK)
        return false;
    if (!listens)
        return true;
    /* It reads without an event too, since libcurl gives none for a socket's error. */
    size_t before = client->in.length;
    receive(client);
    if (client->in.length == before && !client->at_end)
        return true;
    exchange->heard_ms = clock_monotonic_ms();
    bool was_starved = exchange->starved;
    exchange->starved = false;
    return !was_starved || curl_easy_pause(curl, CURLPAUSE_CONT) == CURLE_OK;
}

static bool transfer(struct exchange *exchange, CURLM *multi, CURL *curl)
{
    int running;
    exchange->heard_ms = clock_monotonic_ms();
    do {
        if (curl_multi_perform(multi, &running) != CURLM_OK)
            return false;
    } while (running && await_progress(exchange, multi, curl));
    const CURLMsg *message = running ? NULL : curl_multi_info_read(multi, &running);
    if (!message)
        return false;
    if (message->data.result == CURLE_OK)
        return exchange->reply.started;
    autofree char *reason = text_format("no reply from %s: %s", exchange->client->upstream->origin,
                                        upstream_explain(message->data.result));
    return fail(exchange, 502, reason ?: "out of memory");
}

/* Whether the client has got a whole reply. */
static bool forward(struct exchange *exchange)
{
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    const struct client *client = exchange->client;
    if (client->upstream->fault.number)
        return fail(exchange, 502, client->upstream->fault.message);
    if (exchange->request.expects_continue && socket_send(client->fd, go_on, strlen(go_on), -1) < 0)
        return fail(exchange, 400, "the client has closed the connection");
    struct curl_slist *headers = NULL;
    CURL *curl = upstream_prepare(client->upstream, &exchange->request, &headers);
    CURLM *multi = upstream_borrow();
    bool whole = false;
    if (curl && multi) {
        curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_upload);
        curl_easy_setopt(curl, CURLOPT_READDATA, exchange);
        curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
        curl_easy_setopt(curl, CURLOPT_HEADERDATA, exchange);
        curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_download);
        curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
        whole = curl_multi_add_handle(multi, curl) == CURLM_OK && transfer(exchange, multi, curl);
        curl_multi_remove_handle(multi, curl);
    }
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    const struct via_body *body = &exchange->request.body;
    upstream_return(multi, body->framing.state == BODY_DONE && !via_body_may_hold_request(body));
    return whole ? via_reply_end(&exchange->reply) : fail(exchange, 502, "the transfer has failed");
}

/* Closing with data unread would reset the connection, and could lose the reply. */
static void linger(struct client *client)
{
    shutdown(client->fd, SHUT_WR);
    for (int64_t deadline = clock_monotonic_ms() + LINGER_MS; receive_by(client, deadline);)
        buffer_truncate(&client->in, 0);
}

/* Only a reset tells a client of HTTP/1.0 that the body is not whole. Others see it by its frame.
 */
static void cut_off(struct exchange *exchange)
{
    if (via_reply_flush(&exchange->reply) && !exchange->request.is_old)
        linger(exchange->client);
    else
        setsockopt(exchange->client->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger));
}

/* Whether the connection can take another request. */
static bool serve_request(struct client *client, size_t length)
{
    struct exchange exchange = {client};
    struct via_request *request = &exchange.request;
    exchange.record = (struct via_record){client->credential, request};
    exchange.reply = (struct via_reply){client->fd, &client->upstream->mask, request};
    if (length == SIZE_MAX) {
        fail(&exchange, 431, "a request's head is limited to 64 KiB");
    } else {
        exchange.status = via_request_parse(request, &client->upstream->rules, client->in.data,
                                            length, &exchange.err);
        buffer_consume(&client->in, length);
    }
    exchange.keep_alive = request->keep_alive;
    via_record_begin(&exchange.record);
    bool whole = !exchange.status && forward(&exchange);
    bool goes_on = whole && exchange.keep_alive && request->body.framing.state == BODY_DONE;
    if (!exchange.reply.started) {
        via_record_end(&exchange.record, exchange.status, exchange.err.message);
        via_reply_refuse(client->fd, exchange.status, client->credential, exchange.err.message);
    }
    if (exchange.reply.started && !whole)
        cut_off(&exchange);
    else if (!goes_on)
        linger(client);
    free(request->head);
    buffer_free(&exchange.reply.held);
    buffer_free(&exchange.reply_head);
    return goes_on;
}

void via_client_serve(int fd, const char *credential, const struct upstream *upstream)
{
    struct client client = {fd, credential, upstream};
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    size_t length = await_head(&client, upstream->rules.needs_placeholder ? STRANGER_MS : IDLE_MS);
    while (length && serve_request(&client, length))
        length = await_head(&client, IDLE_MS);
    buffer_free(&client.in);
    close(fd);
}
