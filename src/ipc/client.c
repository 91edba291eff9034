#include "ipc/client.h"

#include <string.h>

#include "base/json_large.h"
#include "base/socket.h"
#include "ipc/keeper_client.h"
#include "ipc/review_program.h"
#include "store/reserve.h"

enum {
    CHUNK = 65536,
    /* A workspace may be on its way out just as a client arrives. */
    ATTEMPTS = 4,
};

struct client {
    struct workspace workspace;
    int fd;
    bool never_starts;
    struct buffer input;
    size_t taken;    /* bytes of `input` that were parsed */
    size_t searched; /* bytes after those that hold no newline */
};

static int lost(const struct client *client, struct error *err)
{
    return ERROR_WITH(err, ECONNRESET, "unavailable",
                      "the workspace stopped answering; its log is %s/" KEEPER_LOG,
                      client->workspace.dir);
}

static const char *line_end(const struct client *client)
{
    size_t from = client->taken + client->searched;
    if (from >= client->input.length)
        return NULL;
    return memchr(client->input.data + from, '\n', client->input.length - from);
}

bool client_has_message(const struct client *client)
{
    return line_end(client) != NULL;
}

static int read_more(struct client *client, struct error *err)
{
    if (client->taken)
        buffer_consume(&client->input, client->taken);
    client->taken = 0;
    client->searched = client->input.length;
    char *room = buffer_reserve(&client->input, CHUNK);
    if (!room)
        return error_system(err, ENOMEM, "cannot read a reply");
    ssize_t got = socket_receive(client->fd, room, CHUNK, NULL);
    if (got <= 0)
        return lost(client, err);
    client->input.length += (size_t)got;
    return 0;
}

json_t *client_receive(struct client *client, struct error *err)
{
    const char *end;
    while (!(end = line_end(client)))
        if (read_more(client, err) < 0)
            return NULL;
    const char *line = client->input.data + client->taken;
    client->taken += (size_t)(end - line) + 1;
    client->searched = 0;
    json_error_t problem;
    json_t *message = json_large_load(line, (size_t)(end - line), JSON_ALLOW_NUL, &problem);
    if (!message)
        error_set(err, EPROTO, "cannot read the workspace's reply: %s", problem.text);
    return message;
}

int client_send(struct client *client, const json_t *message, int fd, struct error *err)
{
    autobuffer struct buffer line = {0};
    json_large_dump(&line, message);
    buffer_puts(&line, "\n");
    if (line.failed)
        return error_system(err, ENOMEM, "cannot make a request");
    return socket_send(client->fd, line.data, line.length, fd) < 0 ? lost(client, err) : 0;
}

int client_reply_error(const json_t *reply, struct error *err)
{
    const json_t *error = json_object_get(reply, "error");
    const char *code = json_get_string(error, "code");
    const char *message = json_get_string(error, "message");
    bool stopping = json_get_bool(json_object_get(error, "details"), "stopping");
    return ERROR_WITH(err, stopping ? ESHUTDOWN : EINVAL, code ? code : "", "%s",
                      message ? message : "the request failed");
}

json_t *client_call_with(struct client *client, json_t *request,
                         const struct client_options *options, struct error *err)
{
    autojson json_t *owned = request;
    if (!request) {
        error_set(err, EINVAL, "cannot make a request: out of memory, or a value is not UTF-8");
        return NULL;
    }
    if (client_send(client, request, options->fd ? *options->fd : -1, err) < 0)
        return NULL;
    for (;;) {
        autojson json_t *message = client_receive(client, err);
        if (!message)
            return NULL;
        const json_t *ok = json_object_get(message, "ok");
        if (json_is_true(ok))
            return json_incref(json_object_get(message, "result"));
        if (ok) {
            client_reply_error(message, err);
            return NULL;
        }
        if (options->on_event && options->on_event(options->context, message, err) < 0)
            return NULL;
    }
}

json_t *client_call(struct client *client, json_t *request, struct error *err)
{
    return client_call_with(client, request, &(struct client_options){0}, err);
}

static int read_greeting(struct client *client, struct error *err)
{
    autojson json_t *greeting = client_receive(client, err);
    if (!greeting)
        return -err->number;
    if (json_object_get(greeting, "error")) {
        client_reply_error(greeting, err);
        err->code[0] = '\0';
        return -EINVAL;
    }
    const char *version = json_get_string(greeting, "sbxfs");
    if (!version || strcmp(version, PACKAGE_VERSION) != 0 ||
        json_get_integer(greeting, "protocol") != SIDECAR_PROTOCOL)
        return error_set(err, EPROTO,
                         "the workspace was started by another version of sbxfs; run sbxfs stop");
    return 0;
}

static int try_connecting(struct client *client, bool start, struct error *err)
{
    const struct workspace *workspace = &client->workspace;
    for (int attempt = 1;; attempt++) {
        close_fd(&client->fd);
        buffer_truncate(&client->input, 0);
        client->taken = client->searched = 0;
        client->fd = start ? keeper_connect(workspace, err)
                           : socket_connect(workspace->dir, WORKSPACE_SOCKET);
        if (client->fd < 0 && !start)
            return error_set(err, ESRCH, "the workspace of %s is not running", workspace->origin);
        int result = client->fd < 0 ? client->fd : read_greeting(client, err);
        if (result != -ECONNRESET || attempt == ATTEMPTS)
            return result;
    }
}

/* Only a running workspace can free space, so one that a full disk keeps from starting borrows. */
static int connect_to(struct client *client, bool start, struct error *err)
{
    int result = try_connecting(client, start, err);
    if (result == 0 || !start)
        return result;
    autoloan struct reserve_loan loan = reserve_borrow_to_start(client->workspace.root);
    return loan.root ? try_connecting(client, start, err) : result;
}

int client_reconnect(struct client *client, struct error *err)
{
    struct error unused;
    return connect_to(client, false, err ? err : &unused);
}

json_t *client_call_afresh(struct client *client, json_t *request, struct error *err)
{
    return client_call_afresh_with(client, request, &(struct client_options){0}, err);
}

json_t *client_call_afresh_with(struct client *client, json_t *request,
                                const struct client_options *options, struct error *err)
{
    autojson json_t *owned = request;
    for (int attempt = 1;; attempt++) {
        json_t *result = client_call_with(client, json_incref(request), options, err);
        bool ending = !result && (err->number == ECONNRESET ||
                                  (err->number == ESHUTDOWN && !client->never_starts));
        if (!ending || attempt == ATTEMPTS || connect_to(client, !client->never_starts, err) < 0)
            return result;
    }
}

static struct client *open_client(const struct workspace *workspace, bool start, struct error *err)
{
    struct error unused;
    err = err ? err : &unused;
    autoclient struct client *client = calloc(1, sizeof *client);
    struct workspace copy = {.origin = strdup(workspace->origin),
                             .given = strdup(workspace->given),
                             .builtin = workspace->builtin,
                             .root = strdup(workspace->root),
                             .dir = strdup(workspace->dir)};
    if (client)
        client->fd = -1;
    if (!client || !copy.origin || !copy.given || !copy.root || !copy.dir) {
        workspace_clear(&copy);
        error_system(err, ENOMEM, "cannot connect to the workspace");
        return NULL;
    }
    client->workspace = copy;
    /* `run` makes its /tmp before its first request, and `log` needs queued records written. */
    if (start)
        reserve_prepare(workspace->root, true);
    int result = connect_to(client, start, err);
    /* With the workspace running, the outcome gets into the audit log. */
    draft_recover(workspace->dir);
    return result < 0 ? NULL : steal_pointer(&client);
}

struct client *client_open(const struct workspace *workspace, struct error *err)
{
    return open_client(workspace, true, err);
}

struct client *client_open_running(const struct workspace *workspace, struct error *err)
{
    return open_client(workspace, false, err);
}

struct client *client_open_policy(const char *policy, struct error *err)
{
    autoworkspace struct workspace workspace = {0};
    return workspace_locate(&workspace, policy, NULL, err) < 0 ? NULL
                                                               : client_open(&workspace, err);
}

void client_never_start(struct client *client)
{
    client->never_starts = true;
}

void client_close(struct client *client)
{
    if (!client)
        return;
    close_fd(&client->fd);
    buffer_free(&client->input);
    workspace_clear(&client->workspace);
    free(client);
}

const struct workspace *client_workspace(const struct client *client)
{
    return &client->workspace;
}

int client_fd(const struct client *client)
{
    return client->fd;
}
