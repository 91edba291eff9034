/* From the bytes of a request to its handler. libfuse decodes requests and encodes replies. */
#pragma once

#include "daemon/kernel/connection.h"

/* `request` has KERNEL_REQUEST_MAX bytes of room. */
void request_serve(struct connection *connection, char *request, size_t length);
