/* A request to the proxy. It comes from the sandbox, so nothing in it is trusted. No I/O. */
#pragma once

#include "http/head.h"
#include "policy/parse/network.h"

enum {
    PROXY_HEAD_MAX = 65536
};

struct proxy_request {
    bool tunnel;            /* CONNECT */
    struct host_pattern to; /* one host, and a port */
    char authority[272];    /* the same as HOST:PORT */
    struct http_head *head;
    const char *path; /* in head->target; not for a tunnel */
};

/* Sets the host, which must be valid and have no brackets. */
void proxy_request_aim(struct proxy_request *request, const char *host, uint16_t port);
/*
 * `request` starts as `= {0}`, and the caller frees its head on failure too. If it has been aimed,
 * the text is a request to that host itself, with a path for its target.
 */
must_check int proxy_request_parse(struct proxy_request *request, const char *text, size_t length,
                                   struct error *err);
/*
 * Appends the head to send on: to the host itself, or else to an upstream proxy, which gets the
 * header lines `credentials` (maybe ""). The host that it names is the one that was checked.
 */
void proxy_request_format(const struct proxy_request *request, const char *credentials,
                          struct buffer *out);
/* Appends a response's head, changed to say that the connection ends with the response. */
void proxy_response_format(const struct http_head *head, struct buffer *out);
