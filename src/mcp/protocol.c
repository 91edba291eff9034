#include "mcp/protocol.h"

#include <string.h>

#include "ipc/inside.h"

#define META "io.modelcontextprotocol/"

/* Newest first. All but the first have the handshake. */
static const char *const versions[] = {"2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26",
                                       "2024-11-05"};

json_t *mcp_failure(json_t *id, int code, const char *text, json_t *data)
{
    return json_pack("{s:s,s:O*,s:{s:i,s:o,s:o*}}", "jsonrpc", "2.0", "id", id, "error", "code",
                     code, "message", json_text(text), "data", data);
}

static json_t *server_info(void)
{
    return json_pack("{s:s,s:s}", "name", PACKAGE_NAME, "version", PACKAGE_VERSION);
}

static json_t *success(const struct mcp_message *message, json_t *result)
{
    if (!result)
        return mcp_failure(message->id, RPC_INTERNAL_ERROR, "out of memory", NULL);
    if (message->stateless)
        json_object_update_new(result, json_pack("{s:s,s:{s:o}}", "resultType", "complete", "_meta",
                                                 META "serverInfo", server_info()));
    return json_pack("{s:s,s:O,s:o}", "jsonrpc", "2.0", "id", message->id, "result", result);
}

static json_t *cacheable(const struct mcp_message *message, json_t *result)
{
    if (message->stateless)
        json_object_update_new(result, json_pack("{s:i,s:s}", "ttlMs", 0, "cacheScope", "private"));
    return success(message, result);
}

static const char *find_version(const char *wanted, size_t first)
{
    for (size_t i = first; i < ARRAY_SIZE(versions); i++)
        if (strcmp(versions[i], wanted) == 0)
            return versions[i];
    return NULL;
}

/* What `initialize` and `server/discover` have in common. */
static json_t *introduction(void)
{
    autofree char *cwd = getcwd(NULL, 0);
    autofree char *text = text_format(
        "These tools work in a sandbox, under a policy that you cannot change. The "
        "working directory is %s. When something is refused, call explain.%s",
        cwd ? cwd : "/",
        mcp_has_draft() ? " Your changes go into a draft for the owner to review; diff shows them."
                        : "");
    return json_pack("{s:{s:{}},s:o}", "capabilities", "tools", "instructions", json_text(text));
}

static json_t *on_initialize(const struct mcp_message *message)
{
    const char *wanted = json_get_string(message->params, "protocolVersion");
    if (!wanted)
        return mcp_failure(message->id, RPC_INVALID_PARAMS, "protocolVersion is missing", NULL);
    const char *version = find_version(wanted, 1);
    json_t *result = introduction();
    json_object_set_new(result, "protocolVersion", json_string(version ? version : versions[1]));
    json_object_set_new(result, "serverInfo", server_info());
    return success(message, result);
}

static json_t *on_discover(const struct mcp_message *message)
{
    json_t *result = introduction();
    json_object_set_new(result, "supportedVersions",
                        json_text_array(versions, ARRAY_SIZE(versions)));
    return cacheable(&(struct mcp_message){.id = message->id, .stateless = true}, result);
}

static json_t *on_ping(const struct mcp_message *message)
{
    return success(message, json_object());
}

static json_t *on_list(const struct mcp_message *message)
{
    if (json_get_string(message->params, "cursor"))
        return mcp_failure(message->id, RPC_INVALID_PARAMS, "there is only one page of tools",
                           NULL);
    return cacheable(message, json_pack("{s:o}", "tools", mcp_describe_tools()));
}

json_t *mcp_call_now(const struct mcp_message *message, const struct mcp_tool *tool, const char *id)
{
    return success(message, mcp_call_tool(tool, json_object_get(message->params, "arguments"), id));
}

static json_t *on_call(const struct mcp_message *message)
{
    const char *name = json_get_string(message->params, "name");
    const json_t *arguments = json_object_get(message->params, "arguments");
    if (!name || (arguments && !json_is_object(arguments) && !json_is_null(arguments)))
        return mcp_failure(message->id, RPC_INVALID_PARAMS,
                           "tools/call needs a \"name\" and an object of \"arguments\"", NULL);
    const struct mcp_tool *tool = mcp_find_tool(name);
    if (!tool) {
        autofree char *text = text_format("unknown tool: %.100s", name);
        return mcp_failure(message->id, RPC_INVALID_PARAMS, text, NULL);
    }
    if (tool->slow && !message->batched)
        return mcp_start_worker(message, tool);
    return mcp_call_now(message, tool, inside_new_id().text);
}

static const struct {
    const char *name;
    json_t *(*answer)(const struct mcp_message *message);
} methods[] = {
    {"initialize", on_initialize}, {"server/discover", on_discover}, {"ping", on_ping},
    {"tools/list", on_list},       {"tools/call", on_call},
};

/* The response, or NULL if there is none or it comes later. */
static json_t *answer(struct mcp_server *server, json_t *json, bool batched)
{
    struct mcp_message message = {json_object_get(json, "id"), json_object_get(json, "params"),
                                  .server = server, .batched = batched};
    const char *method = json_get_string(json, "method");
    const char *rpc = json_get_string(json, "jsonrpc");
    bool has_id = json_is_string(message.id) || json_is_integer(message.id);
    if (!method && (json_object_get(json, "result") || json_object_get(json, "error")))
        return NULL;
    if (!method || !rpc || strcmp(rpc, "2.0") != 0 || (message.id && !has_id))
        return mcp_failure(has_id || json_is_real(message.id) ? message.id : NULL,
                           RPC_INVALID_REQUEST, "not a JSON-RPC 2.0 request", NULL);
    if (!has_id) {
        if (strcmp(method, "notifications/cancelled") == 0)
            mcp_cancel(server, json_object_get(message.params, "requestId"));
        return NULL;
    }
    const json_t *meta = json_object_get(message.params, "_meta");
    const char *version = json_get_string(meta, META "protocolVersion");
    if (version && !find_version(version, 0))
        return mcp_failure(message.id, RPC_UNSUPPORTED_VERSION, "unsupported protocol version",
                           json_pack("{s:o,s:s}", "supported",
                                     json_text_array(versions, ARRAY_SIZE(versions)), "requested",
                                     version));
    message.stateless = version && !find_version(version, 1);
    if (message.stateless && !json_is_object(json_object_get(meta, META "clientCapabilities")))
        return mcp_failure(message.id, RPC_INVALID_PARAMS, "_meta lacks " META "clientCapabilities",
                           NULL);
    for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
        if (strcmp(methods[i].name, method) == 0)
            return methods[i].answer(&message);
    return mcp_failure(message.id, RPC_METHOD_NOT_FOUND, "unknown method", NULL);
}

json_t *mcp_answer(struct mcp_server *server, json_t *json)
{
    if (json_array_size(json) == 0)
        return answer(server, json, false);
    /* Only revision 2025-03-26 has batches. */
    autojson json_t *responses = json_array();
    for (size_t i = 0; i < json_array_size(json); i++)
        json_array_append_new(responses, answer(server, json_array_get(json, i), true));
    return json_array_size(responses) ? json_incref(responses) : NULL;
}
