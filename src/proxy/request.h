/* A request to the proxy. It comes from the sandbox, so nothing in it is trusted. No I/O. */
#pragma once

#include "policy/parse/network.h"

enum {
    PROXY_HEAD_MAX = 65536
};

struct proxy_request {
    bool tunnel;            /* CONNECT */
    struct host_pattern to; /* one host, and a port */
    char authority[272];    /* the same as HOST:PORT */
    /* Not for a tunnel: */
    struct buffer method;
    struct buffer rest; /* the path, the version and the header lines to pass on */
};

/* The length of the head at the start of `data`, with its empty line; 0 if that is yet to come. */
size_t proxy_head_length(const char *data, size_t length);

/* `request` starts as `= {0}`, and needs proxy_request_free() on failure too. */
must_check int proxy_request_parse(struct proxy_request *request, const char *head, size_t length,
                                   struct error *err);
/*
 * Appends the head to send on: to the host itself, or else to an upstream proxy, which gets the
 * header lines `credentials` (maybe ""). The host that it names is the one that was checked.
 */
void proxy_request_format(const struct proxy_request *request, const char *credentials,
                          struct buffer *out);
/* Appends a response's head, changed to say that the connection ends with the response. */
void proxy_response_format(const char *head, size_t length, struct buffer *out);
/* The status of a response, or 0 if it is none. */
int proxy_response_status(const char *head, size_t length);
void proxy_request_free(struct proxy_request *request);
