/* What the server's files share. An exchange is a connection, seen during one request. */
#pragma once

#include <event2/bufferevent.h>

#include "http/body.h"
#include "http/server.h"

enum connection_state {
    CONNECTION_IDLE,      /* after a response */
    CONNECTION_HEAD,      /* reading */
    CONNECTION_BODY,      /* reading */
    CONNECTION_HANDLED,   /* with the handler */
    CONNECTION_FLUSHING,  /* the whole response is queued */
    CONNECTION_LINGERING, /* discarding input, since a reset would destroy the response */
};

struct exchange {
    struct http_server *server;
    struct exchange *prev, *next; /* in server->authenticated if there is an `account` */
    struct bufferevent *stream;
    struct event *deadline;
    struct http_peer peer;
    bool local;
    struct http_account *account;
    size_t charged; /* this connection's part of account->bytes */

    enum connection_state state;
    bool reusable; /* the whole request was read, and the peer wants to send another */
    bool broken;   /* output was lost for lack of memory */
    struct http_head *head;
    struct http_body framing;
    struct buffer body;
    size_t body_limit;
    int64_t body_began_ms;
    struct buffer headers; /* of the response */
    int64_t unwritten;     /* of an announced length */
    void (*gone)(void *context);
    void (*drained)(void *context);
    void *holder;
};

struct http_listener {
    struct http_server *server;
    struct http_listener *next;
    struct event *ready, *resume;
    bool local;
};

struct http_server {
    struct event_base *base;
    struct http_settings settings;
    struct http_counters counters;
    struct http_listener *listeners;
    struct exchange *anonymous, *authenticated; /* oldest first */
};

/* Takes `fd`. */
void connection_open(struct http_server *server, int fd, const struct http_peer *peer, bool local);
void connection_close(struct exchange *connection);
/* Sets what the connection costs its account. */
void connection_charge(struct exchange *connection, size_t bytes);
/* The response is complete: sends it, then goes on to the next request or closes. */
void connection_flush(struct exchange *connection);
