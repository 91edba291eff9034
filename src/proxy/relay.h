/* Copies between two TCP sockets, and passes on how each direction ends: in order, or by a reset.
 */
#pragma once

#include "base/buffer.h"

struct relay {
    int client, server;
    struct buffer up, down; /* read from the client and from the server, and yet to be sent */
    bool is_http;           /* `down` begins with a response, whose head is to be rewritten */
    bool is_published;      /* it is the server that is in the sandbox */
    /* Readable once the sandbox is empty. Then only what has come from it is still delivered. */
    int ending;
};

/* Blocks until the connection is over. Closing the sockets then ends each in the right way. */
void relay_run(struct relay *relay);
/* Whether closing `fd` is to reset its connection. */
void relay_set_reset(int fd, bool resets);
