/* Writes an upstream's reply to the client as it arrives, framed anew and with the key masked. */
#pragma once

#include "via/mask.h"
#include "via/request.h"

/* Start with the first three fields. A function that returns false has failed for good. */
struct via_reply {
    int client;
    const struct via_mask *mask;
    const struct via_request *request;
    bool started; /* the head is on its way */
    bool is_chunked;
    struct buffer held; /* the end of the body so far, in which the key may begin */
};

/*
 * Parses a reply's head, after masking it in place. The caller frees the result. NULL if it is
 * malformed, or its body would be unreadable for the mask.
 */
struct http_head *via_reply_parse(const struct via_mask *mask, struct buffer *text);
must_check bool via_reply_start(struct via_reply *reply, const struct http_head *head,
                                bool keep_alive);
must_check bool via_reply_write(struct via_reply *reply, const char *data, size_t length);
/* The upstream has paused: sends all that is held, up to where the key may begin. */
must_check bool via_reply_flush(struct via_reply *reply);
must_check bool via_reply_end(struct via_reply *reply);
/* A whole reply of sbxfs's own, after which the connection ends. */
void via_reply_refuse(int client, int status, const char *credential, const char *reason);
