/*
 * Finds the ids in a message or batch that cannot be parsed or is too long to keep. A client waits
 * for ever for a request whose error lacks the id.
 */
#pragma once

#include "base/buffer.h"

enum {
    MCP_ID_MEMBER_LIMIT = 1024
};

/* `= {0}` starts one. The caller frees `ids`. */
struct mcp_id_scan {
    struct buffer ids; /* each as the JSON text that the client sent, followed by a newline */
    size_t depth;
    bool is_batch, in_string, escaped, has_id;
    char member[MCP_ID_MEMBER_LIMIT]; /* the start of the message's current member */
    size_t length;
};

/* Takes the next piece of the text. */
void mcp_id_scan(struct mcp_id_scan *scan, const char *data, size_t length);
