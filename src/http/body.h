/* Where a request's body ends, by Content-Length or in chunks. For the hub and sbxfs-via. */
#pragma once

#include <sys/types.h>

#include "http/head.h"

struct http_body {
    enum {
        BODY_DONE,
        BODY_BYTES,
        BODY_CHUNK_SIZE,
        BODY_CHUNK_BYTES,
        BODY_CHUNK_END,
        BODY_TRAILERS,
    } state;
    bool has_length, is_chunked;
    uint64_t left;    /* of the body or the chunk */
    uint64_t dropped; /* bytes of trailers, and of lines longer than a chunk's size needs */
};

/* Refuses any head in which another reader could see a different end. */
must_check int http_body_begin(struct http_body *body, const struct http_head *head,
                               struct error *err);
/*
 * Moves up to `size` bytes of the body from *data to `out`, and returns how many. *data is moved
 * past what was used, which leaves out a line that is not complete. A malformed chunk is -EINVAL.
 */
must_check ssize_t http_body_read(struct http_body *body, const char **data, const char *end,
                                  char *out, size_t size);
