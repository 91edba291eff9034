/*
 * The protocol's methods, over JSON-RPC. They serve both kinds of client: those that open with
 * `initialize`, and those that name the protocol's revision in every request.
 *
 * A function that returns JSON gives a response for the caller to release, or NULL if there is none
 * or it comes later.
 */
#pragma once

#include "mcp/mcp.h"

enum {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_UNSUPPORTED_VERSION = -32022,
};

struct mcp_message {
    json_t *id, *params;
    struct mcp_server *server;
    bool stateless; /* it names a revision that has no handshake */
    bool batched;
};

/* For one message or a batch. */
json_t *mcp_answer(struct mcp_server *server, json_t *json);
json_t *mcp_call_now(const struct mcp_message *message, const struct mcp_tool *tool,
                     const char *id);
/* `id` and `data` may be NULL. It takes over `data`. */
json_t *mcp_failure(json_t *id, int code, const char *text, json_t *data);

/* What the methods need of server.c. */
json_t *mcp_start_worker(const struct mcp_message *message, const struct mcp_tool *tool);
void mcp_cancel(struct mcp_server *server, const json_t *id);
