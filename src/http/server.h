/*
 * An HTTP/1.1 server on libevent's bufferevents.
 *
 * It asks the handler about each head before it keeps any of the body, and its deadlines hold
 * however slowly the bytes come. libevent 2.1's own server does neither: it reads a whole body
 * before it shows the headers, and its timeout starts again with every byte.
 *
 * libmicrohttpd 0.9.75 (Debian 12) misses these limits of sbxfs-protocol(7):
 * - At every level of MHD_OPTION_STRICT_FOR_CLIENT it accepts a bare LF, a NUL and a folded line.
 *   It takes "A: b\nContent-Length: 2" for two headers, a line that starts with NUL for the end of
 *   the head, and joins a folded line to the header's name. The handler gets only the result, so it
 *   cannot refuse a request whose end a proxy in front sees elsewhere.
 * - It answers a malformed Content-Length by itself, twice, and in HTML rather than with an error
 *   reply.
 * - No response can be queued while a body is arriving, so a slow one cannot get its 408.
 * - After a refusal it closes the socket at once. A client that is still sending its body gets
 *   EPIPE rather than the 401, 413 or 429.
 * Three more could be made up for, but only by tracking every connection as this server does:
 * - Its timeout also starts again with every byte.
 * - At its limit of connections it refuses the newest, so peers without a token lock the rest out.
 * - It does not notice that the peer of a suspended connection, such as a held poll, has left.
 *
 * No function here calls back into its caller: callbacks come from the event loop only.
 */
#pragma once

#include <event2/event.h>
#include <openssl/ssl.h>

#include "http/head.h"
#include "ipc/hub_protocol.h"

enum {
    /* Connections that belong to no account yet. Past these limits, the oldest is closed. */
    HTTP_ANONYMOUS = 1024,
    HTTP_ANONYMOUS_PER_PEER = 256,
    /* For each account. */
    HTTP_ACCOUNT_CONNECTIONS = 256,
    HTTP_ACCOUNT_BYTES = 256 << 20,
    HTTP_BODY_BYTES_PER_SECOND = 64 << 10, /* the slowest upload */
};

/* What one authenticated party has in use. It must outlive the server. */
struct http_account {
    unsigned connections;
    size_t bytes; /* of bodies coming in and responses going out */
};

/* An IPv4 address or an IPv6 network, since one host can have a whole /64. */
struct http_peer {
    unsigned char bytes[16];
};

/* One request and its response. It is the server's again once it is answered or gone. */
struct exchange;

struct http_settings {
    SSL_CTX *tls;    /* NULL for plain HTTP */
    int64_t head_ms; /* for a handshake and a head; a body gets as much, plus time for its size */
    int64_t idle_ms; /* between requests, and for a reader that takes nothing */
    void *context;
    /* Must answer, or call exchange_accept(). */
    void (*head)(void *context, struct exchange *exchange);
    /* Must answer, or call exchange_hold(). `body` ends in a NUL, and lasts for the call. */
    void (*body)(void *context, struct exchange *exchange, const char *body, size_t length);
};

struct http_counters {
    uint64_t connections; /* open now */
    uint64_t timeouts, evictions;
    uint64_t responses[6]; /* by the first digit of the status */
};

struct http_server;

struct http_server *http_server_new(struct event_base *base, const struct http_settings *settings);
/* Takes a listening socket. A `local` one never speaks TLS, and admits this user only. */
must_check int http_server_listen(struct http_server *server, int listener, bool local);
const struct http_counters *http_server_counters(const struct http_server *server);
/* Tells every holder that its exchange is gone. Accepts NULL. */
void http_server_free(struct http_server *server);

const struct http_head *exchange_head(const struct exchange *exchange);
const struct http_peer *exchange_peer(const struct exchange *exchange);
bool exchange_is_local(const struct exchange *exchange);

/*
 * Reads the body, or answers 413 or 429: for a chunked one, as soon as a chunk's size passes a
 * limit. `account` is NULL for a request that anyone may make.
 */
void exchange_accept(struct exchange *exchange, struct http_account *account, size_t body_limit);

/*
 * Keeps the exchange for a later answer. `gone` is called if the peer leaves first. `drained`,
 * which may be NULL, is called whenever all that exchange_write() was given has been sent.
 */
void exchange_hold(struct exchange *exchange, void (*gone)(void *context),
                   void (*drained)(void *context), void *context);
/* Has `drained` called soon, although nothing was written. */
void exchange_wake(struct exchange *exchange);

/* Adds a header to the coming response. The text must be the server's own, never the peer's. */
void exchange_add_header(struct exchange *exchange, const char *format, ...) printf_like(2, 3);

/* Each of these answers. A `body` that has failed or is NULL, for lack of memory, gives 503. */
void exchange_respond(struct exchange *exchange, int status, const char *type,
                      const struct buffer *body);
/* Takes `body`. */
void exchange_respond_json(struct exchange *exchange, int status, json_t *body);
/* The body is an error reply of the request protocol. */
#define exchange_refuse(exchange, status, code, ...)                                               \
    exchange_respond_json(exchange, status, protocol_failure(code, __VA_ARGS__))

/* A held exchange's answer in pieces. With a negative `length` it lasts until the close. */
void exchange_begin(struct exchange *exchange, int status, const char *type, int64_t length);
void exchange_write(struct exchange *exchange, const void *data, size_t length);
/* If less was written than was announced, the connection closes, so that the peer can tell. */
void exchange_end(struct exchange *exchange);
