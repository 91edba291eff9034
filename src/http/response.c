/* What a handler does with an exchange. */
#include <event2/buffer.h>
#include <string.h>

#include "http/connection.h"

static const char *const reasons[600] = {
    [200] = "OK",
    [400] = "Bad Request",
    [401] = "Unauthorized",
    [403] = "Forbidden",
    [404] = "Not Found",
    [405] = "Method Not Allowed",
    [408] = "Request Timeout",
    [409] = "Conflict",
    [410] = "Gone",
    [413] = "Content Too Large",
    [426] = "Upgrade Required",
    [429] = "Too Many Requests",
    [431] = "Request Header Fields Too Large",
    [503] = "Service Unavailable",
    [505] = "HTTP Version Not Supported",
    [507] = "Insufficient Storage",
};

const struct http_head *exchange_head(const struct exchange *exchange)
{
    return exchange->head;
}

const struct http_peer *exchange_peer(const struct exchange *exchange)
{
    return &exchange->peer;
}

bool exchange_is_local(const struct exchange *exchange)
{
    return exchange->local;
}

void exchange_hold(struct exchange *exchange, void (*gone)(void *context),
                   void (*drained)(void *context), void *context)
{
    exchange->gone = gone;
    exchange->drained = drained;
    exchange->holder = context;
}

void exchange_wake(struct exchange *exchange)
{
    bufferevent_trigger(exchange->stream, EV_WRITE, BEV_TRIG_DEFER_CALLBACKS);
}

void exchange_add_header(struct exchange *exchange, const char *format, ...)
{
    char line[256];
    text_print_rest(line, format);
    buffer_printf(&exchange->headers, "%s\r\n", line);
}

void exchange_write(struct exchange *exchange, const void *data, size_t length)
{
    exchange->unwritten -= (int64_t)length;
    if (!exchange->broken && bufferevent_write(exchange->stream, data, length) == 0)
        return;
    exchange->broken = true;
    exchange_wake(exchange);
}

void exchange_begin(struct exchange *exchange, int status, const char *type, int64_t length)
{
    exchange->server->counters.responses[status / 100]++;
    exchange->reusable &= length >= 0;
    if (length >= 0)
        exchange_add_header(exchange, "Content-Length: %lld", (long long)length);
    if (!exchange->reusable)
        exchange_add_header(exchange, "Connection: close");
    exchange->broken |=
        exchange->headers.failed ||
        evbuffer_add_printf(bufferevent_get_output(exchange->stream),
                            "HTTP/1.1 %d %s\r\n"
                            "Content-Type: %s\r\n"
                            "Cache-Control: no-store\r\n"
                            "X-Content-Type-Options: nosniff\r\n"
                            "%s\r\n",
                            status, reasons[status] ?: "", type, exchange->headers.data) < 0;
    buffer_free(&exchange->headers);
    exchange->unwritten = length;
}

void exchange_end(struct exchange *exchange)
{
    exchange->reusable &= exchange->unwritten == 0;
    connection_flush(exchange);
}

void exchange_respond(struct exchange *exchange, int status, const char *type,
                      const struct buffer *body)
{
    static char exhausted[] =
        "{\"ok\":false,\"error\":{\"code\":\"unavailable\",\"message\":\"out of memory\"}}\n";
    if (body->failed) {
        exchange_respond(exchange, 503, "application/json",
                         &(struct buffer){exhausted, sizeof exhausted - 1});
        return;
    }
    exchange_begin(exchange, status, type, (int64_t)body->length);
    if (!exchange->head || strcmp(exchange->head->method, "HEAD") != 0)
        exchange_write(exchange, body->data, body->length);
    connection_charge(exchange, body->length);
    connection_flush(exchange);
}

void exchange_respond_json(struct exchange *exchange, int status, json_t *body)
{
    autobuffer struct buffer text = {0};
    json_large_dump(&text, body);
    buffer_puts(&text, "\n");
    json_decref(body);
    exchange_respond(exchange, status, "application/json", &text);
}
