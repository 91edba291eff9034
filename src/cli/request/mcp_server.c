/*
 * JSON-RPC on stdio, one message a line. It serves both kinds of client: those that open with
 * `initialize`, and those that name the protocol's revision in every request.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/command.h"
#include "base/file.h"
#include "cli/request/inside.h"
#include "cli/request/mcp.h"

enum {
    MESSAGE_LIMIT = 64 << 20,
    WORKER_LIMIT = 32,
    GRACE_MS = 5000, /* for calls that are under way at the end of input */

    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_UNSUPPORTED_VERSION = -32022,
};

#define META "io.modelcontextprotocol/"

/* Newest first. All but the first have the handshake. */
static const char *const versions[] = {"2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26",
                                       "2024-11-05"};

/* A slow tool's process. It writes its whole response to `fd`. */
struct worker {
    pid_t pid; /* 0 if the slot is free */
    int fd;
    json_t *id;
    const struct mcp_tool *tool;
    struct inside_id exec;
    struct buffer response;
};

struct server {
    struct worker workers[WORKER_LIMIT];
    struct buffer line;
    bool overlong; /* the current line is being dropped */
    bool input_ended, output_ended;
    int64_t deadline_ms; /* once the input has ended */
};

struct message {
    json_t *id, *params;
    bool stateless; /* it names its revision */
    bool batched;
};

static void send_json(struct server *server, json_t *response)
{
    autojson json_t *owned = response;
    autofree char *text = response ? json_dumps(response, JSON_COMPACT) : NULL;
    if (text && (file_write_all(1, text, strlen(text)) < 0 || file_write_all(1, "\n", 1) < 0))
        server->output_ended = true;
}

static json_t *failure(json_t *id, int code, const char *text, json_t *data)
{
    return json_pack("{s:s,s:O*,s:{s:i,s:o,s:o*}}", "jsonrpc", "2.0", "id", id, "error", "code",
                     code, "message", json_text(text), "data", data);
}

static json_t *server_info(void)
{
    return json_pack("{s:s,s:s}", "name", PACKAGE_NAME, "version", PACKAGE_VERSION);
}

static json_t *success(const struct message *message, json_t *result)
{
    if (!result)
        return failure(message->id, RPC_INTERNAL_ERROR, "out of memory", NULL);
    if (message->stateless)
        json_object_update_new(result, json_pack("{s:s,s:{s:o}}", "resultType", "complete", "_meta",
                                                 META "serverInfo", server_info()));
    return json_pack("{s:s,s:O,s:o}", "jsonrpc", "2.0", "id", message->id, "result", result);
}

static json_t *cacheable(const struct message *message, json_t *result)
{
    if (message->stateless)
        json_object_update_new(result, json_pack("{s:i,s:s}", "ttlMs", 0, "cacheScope", "private"));
    return success(message, result);
}

static json_t *version_list(void)
{
    json_t *list = json_array();
    for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
        json_array_append_new(list, json_string(versions[i]));
    return list;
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
    autofree char *text =
        text_format("These tools work in a sandbox, under a policy that you cannot change. The "
                    "working directory is %s. When something is refused, call explain.",
                    cwd ? cwd : "/");
    return json_pack("{s:{s:{}},s:o}", "capabilities", "tools", "instructions", json_text(text));
}

static json_t *on_initialize(struct server *server, const struct message *message)
{
    (void)server;
    const char *wanted = json_string_value(json_object_get(message->params, "protocolVersion"));
    if (!wanted)
        return failure(message->id, RPC_INVALID_PARAMS, "protocolVersion is missing", NULL);
    const char *version = find_version(wanted, 1);
    json_t *result = introduction();
    json_object_set_new(result, "protocolVersion", json_string(version ? version : versions[1]));
    json_object_set_new(result, "serverInfo", server_info());
    return success(message, result);
}

static json_t *on_discover(struct server *server, const struct message *message)
{
    (void)server;
    json_t *result = introduction();
    json_object_set_new(result, "supportedVersions", version_list());
    return cacheable(&(struct message){.id = message->id, .stateless = true}, result);
}

static json_t *on_ping(struct server *server, const struct message *message)
{
    (void)server;
    return success(message, json_object());
}

static json_t *on_list(struct server *server, const struct message *message)
{
    (void)server;
    if (json_is_string(json_object_get(message->params, "cursor")))
        return failure(message->id, RPC_INVALID_PARAMS, "there is only one page of tools", NULL);
    return cacheable(message, json_pack("{s:o}", "tools", mcp_describe_tools()));
}

static json_t *call_now(const struct message *message, const struct mcp_tool *tool, const char *id)
{
    return success(message, mcp_call_tool(tool, json_object_get(message->params, "arguments"), id));
}

static json_t *start_worker(struct server *server, const struct message *message,
                            const struct mcp_tool *tool)
{
    struct worker *worker = server->workers;
    while (worker < server->workers + WORKER_LIMIT && worker->pid)
        worker++;
    if (worker == server->workers + WORKER_LIMIT)
        return failure(message->id, RPC_INTERNAL_ERROR, "too many calls are under way", NULL);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return failure(message->id, RPC_INTERNAL_ERROR, strerror(errno), NULL);
    autoclose int reader = ends[0], writer = ends[1];
    struct inside_id exec = inside_new_id();
    pid_t pid = fork();
    if (pid < 0)
        return failure(message->id, RPC_INTERNAL_ERROR, strerror(errno), NULL);
    if (pid == 0) {
        char *text = json_dumps(call_now(message, tool, exec.text), JSON_COMPACT);
        _exit(!text || file_write_all(writer, text, strlen(text)) < 0);
    }
    *worker = (struct worker){pid, steal_fd(&reader), json_incref(message->id), tool, exec};
    return NULL;
}

static json_t *on_call(struct server *server, const struct message *message)
{
    const char *name = json_string_value(json_object_get(message->params, "name"));
    const json_t *arguments = json_object_get(message->params, "arguments");
    if (!name || (arguments && !json_is_object(arguments) && !json_is_null(arguments)))
        return failure(message->id, RPC_INVALID_PARAMS,
                       "tools/call needs a \"name\" and an object of \"arguments\"", NULL);
    const struct mcp_tool *tool = mcp_find_tool(name);
    if (!tool) {
        autofree char *text = text_format("unknown tool: %.100s", name);
        return failure(message->id, RPC_INVALID_PARAMS, text, NULL);
    }
    if (tool->slow && !message->batched)
        return start_worker(server, message, tool);
    return call_now(message, tool, inside_new_id().text);
}

static void end_worker(struct worker *worker)
{
    kill(worker->pid, SIGKILL);
    waitpid(worker->pid, NULL, 0);
    close(worker->fd);
    json_decref(worker->id);
    buffer_free(&worker->response);
    worker->pid = 0;
}

static void cancel_worker(struct worker *worker)
{
    /* In this order, the abort cannot overtake the exec. */
    end_worker(worker);
    if (worker->tool != &mcp_run)
        return;
    autojson json_t *request =
        json_pack("{s:s,s:s}", "op", "exec.abort", "exec", worker->exec.text);
    json_decref(inside_exchange(request, NULL));
}

static void read_worker(struct server *server, struct worker *worker)
{
    /* A worker writes only once its work is done, so this does not wait long. */
    int result = file_read_all(worker->fd, MESSAGE_LIMIT, &worker->response);
    json_t *response = result == 0 && worker->response.length
                           ? json_loadb(worker->response.data, worker->response.length, 0, NULL)
                           : NULL;
    send_json(server,
              response ? response : failure(worker->id, RPC_INTERNAL_ERROR, "the tool died", NULL));
    end_worker(worker);
}

static void notice(struct server *server, const char *method, const json_t *params)
{
    if (strcmp(method, "notifications/cancelled") != 0)
        return;
    for (struct worker *each = server->workers; each < server->workers + WORKER_LIMIT; each++)
        if (each->pid && json_equal(each->id, json_object_get(params, "requestId")))
            cancel_worker(each);
}

static const struct {
    const char *name;
    json_t *(*answer)(struct server *server, const struct message *message);
} methods[] = {
    {"initialize", on_initialize}, {"server/discover", on_discover}, {"ping", on_ping},
    {"tools/list", on_list},       {"tools/call", on_call},
};

/* The response, or NULL if there is none or it comes later. */
static json_t *answer(struct server *server, json_t *json, bool batched)
{
    struct message message = {json_object_get(json, "id"), json_object_get(json, "params"),
                              .batched = batched};
    const char *method = json_string_value(json_object_get(json, "method"));
    const char *rpc = json_string_value(json_object_get(json, "jsonrpc"));
    bool has_id = json_is_string(message.id) || json_is_integer(message.id);
    if (!method && (json_object_get(json, "result") || json_object_get(json, "error")))
        return NULL;
    if (!method || !rpc || strcmp(rpc, "2.0") != 0 || (message.id && !has_id))
        return failure(has_id ? message.id : NULL, RPC_INVALID_REQUEST,
                       "not a JSON-RPC 2.0 request", NULL);
    if (!has_id) {
        notice(server, method, message.params);
        return NULL;
    }
    const json_t *meta = json_object_get(message.params, "_meta");
    const char *version = json_string_value(json_object_get(meta, META "protocolVersion"));
    if (version && !find_version(version, 0))
        return failure(message.id, RPC_UNSUPPORTED_VERSION, "unsupported protocol version",
                       json_pack("{s:o,s:s}", "supported", version_list(), "requested", version));
    message.stateless = version && !find_version(version, 1);
    if (message.stateless && !json_is_object(json_object_get(meta, META "clientCapabilities")))
        return failure(message.id, RPC_INVALID_PARAMS, "_meta lacks " META "clientCapabilities",
                       NULL);
    for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
        if (strcmp(methods[i].name, method) == 0)
            return methods[i].answer(server, &message);
    return failure(message.id, RPC_METHOD_NOT_FOUND, "unknown method", NULL);
}

/* Only revision 2025-03-26 has batches. */
static json_t *answer_batch(struct server *server, const json_t *batch)
{
    autojson json_t *responses = json_array();
    for (size_t i = 0; i < json_array_size(batch); i++)
        json_array_append_new(responses, answer(server, json_array_get(batch, i), true));
    return json_array_size(responses) ? json_incref(responses) : NULL;
}

static void end_line(struct server *server)
{
    autobuffer struct buffer line = server->line;
    server->line = (struct buffer){0};
    server->overlong = false;
    size_t start = line.data ? strspn(line.data, " \t\r\xef\xbb\xbf") : 0;
    if (start == line.length)
        return;
    json_error_t problem;
    autojson json_t *json = json_loadb(line.data + start, line.length - start,
                                       JSON_ALLOW_NUL | JSON_DECODE_ANY, &problem);
    if (!json)
        send_json(server, failure(NULL, RPC_PARSE_ERROR, problem.text, NULL));
    else if (json_array_size(json) > 0)
        send_json(server, answer_batch(server, json));
    else
        send_json(server, answer(server, json, false));
}

static void extend_line(struct server *server, const char *data, size_t length)
{
    if (server->overlong)
        return;
    buffer_append(&server->line, data, length);
    server->overlong = server->line.failed || server->line.length > MESSAGE_LIMIT;
    if (server->overlong) {
        buffer_free(&server->line);
        send_json(server, failure(NULL, RPC_INVALID_REQUEST,
                                  "the message is too long: the limit is 64 MiB", NULL));
    }
}

static void read_input(struct server *server)
{
    char block[1 << 16];
    ssize_t got = read(0, block, sizeof block);
    if (got < 0 && (errno == EINTR || errno == EAGAIN))
        return;
    server->input_ended = got <= 0;
    if (server->input_ended) {
        server->deadline_ms = clock_monotonic_ms() + GRACE_MS;
        end_line(server);
        return;
    }
    const char *at = block, *stop = block + got;
    for (const char *newline; (newline = memchr(at, '\n', (size_t)(stop - at))); at = newline + 1) {
        extend_line(server, at, (size_t)(newline - at));
        end_line(server);
    }
    extend_line(server, at, (size_t)(stop - at));
}

static bool serve_once(struct server *server)
{
    struct pollfd watched[2 + WORKER_LIMIT] = {{server->input_ended ? -1 : 0, POLLIN}, {1, 0}};
    bool busy = false;
    for (size_t i = 0; i < WORKER_LIMIT; i++) {
        const struct worker *worker = &server->workers[i];
        watched[2 + i] = (struct pollfd){worker->pid ? worker->fd : -1, POLLIN};
        busy |= worker->pid != 0;
    }
    int64_t left = server->input_ended ? server->deadline_ms - clock_monotonic_ms() : -1;
    if (server->input_ended && (!busy || left <= 0))
        return false;
    if (poll(watched, ARRAY_SIZE(watched), (int)left) < 0)
        return errno == EINTR;
    for (size_t i = 0; i < WORKER_LIMIT; i++)
        if (watched[2 + i].revents)
            read_worker(server, &server->workers[i]);
    if (watched[0].revents)
        read_input(server);
    return !server->output_ended && !watched[1].revents;
}

int mcp_serve(void)
{
    struct server server = {0};
    signal(SIGPIPE, SIG_IGN);
    while (serve_once(&server))
        continue;
    for (struct worker *each = server.workers; each < server.workers + WORKER_LIMIT; each++) {
        if (!each->pid)
            continue;
        send_json(&server, failure(each->id, RPC_INTERNAL_ERROR,
                                   "the call was stopped: the server's input was closed", NULL));
        cancel_worker(each);
    }
    buffer_free(&server.line);
    return 0;
}
