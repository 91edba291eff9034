/*
 * Requests to one hub, by libcurl on a libevent loop. Certificates are always verified, and no
 * redirect is followed, so the token goes to the hub alone. Callbacks come from the loop only.
 *
 * If a connection that was used before closes without an answer, libcurl posts the request again.
 */
#pragma once

#include <event2/event.h>

#include "base/buffer.h"
#include "base/error.h"

/* Strings are borrowed for the client's life. */
struct http_target {
    const char *url;    /* from http_check_url() */
    const char *token;  /* or NULL */
    const char *ca;     /* a PEM file to trust in place of the system's; or NULL */
    const char *socket; /* a local one, in place of the URL's host; or NULL */
};

/*
 * The URL without a final slash, which the caller frees: HTTPS, or HTTP to loopback. No message
 * quotes the URL, which might hold a password.
 */
char *http_check_url(const char *url, struct error *err);

struct http_client;
struct http_transfer;

struct http_client *http_client_new(struct event_base *base, const struct http_target *target,
                                    struct error *err);
/* Cancels what is under way. Accepts NULL. */
void http_client_free(struct http_client *client);

struct http_answer {
    int status; /* 0 if no whole answer came; then `failure` says why */
    const char *failure;
    const char *body; /* NULL if it is empty */
    size_t length;
    uint64_t last_event_id; /* from X-Last-Event-Id; else 0 */
};

struct http_request {
    const char *path;
    const char *const *headers; /* "Name: value", up to a NULL; may be NULL */
    struct buffer *body;        /* emptied and posted; NULL for a GET */
    const char *token;          /* in place of the target's; or NULL */
    bool binary;                /* the body is not JSON */
    int64_t timeout_ms;         /* how long nothing may move; 0 for ever */
    void *context;
    void (*done)(void *context, const struct http_answer *answer);
    /* If set, it gets a 200's body piece by piece, first an empty one. It must cancel nothing. */
    void (*piece)(void *context, const struct http_answer *answer);
};

/* *slot, which must stay in place, holds the transfer until just before `done`. */
must_check int http_transfer_start(struct http_client *client, const struct http_request *request,
                                   struct http_transfer **slot);
/* No callback follows. Accepts an empty slot. */
void http_transfer_cancel(struct http_transfer **slot);
