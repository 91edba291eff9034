/*
 * From the bytes of a request to its handler. libfuse decodes requests and encodes replies; what
 * its oldest supported release does not know is filled in on the way through.
 */
#pragma once

#include "daemon/kernel/connection.h"

must_check int request_start_session(struct connection *connection);
/* Closes the connection's descriptor. */
void request_end_session(struct connection *connection);

/* `request` has KERNEL_REQUEST_MAX bytes of room. */
void request_serve(struct connection *connection, char *request, size_t length);

/* The rest is about the request that this thread is serving. */
uint64_t request_unique(void);
/* KERNEL_TRANSFER_MAX bytes, for a handler that is done with the request's own. */
char *request_scratch(void);

struct request_open {
    uint32_t flags; /* FOPEN_* */
    int32_t backing_id;
};

void request_set_open(struct request_open mode);
