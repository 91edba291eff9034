#include "cli/remote/hub_api.h"

#include <fcntl.h>

#include "base/socket.h"
#include "hub/store.h"
#include "ipc/hub_protocol.h"

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static int target_remote_hub(struct hub_api *api, const char *url, struct http_target *target,
                             struct error *err)
{
    const char *token = setting("SBXFS_HUB_TOKEN");
    if (!(api->url = http_check_url(url, err)))
        return error_set(err, EINVAL, "$SBXFS_HUB_URL: %s", err->message);
    if (!token || !token_is_hex(token, TOKEN_LENGTH))
        return error_set(err, EINVAL,
                         "$SBXFS_HUB_TOKEN must be the 64 digits that sbxfs hub client printed");
    *target = (struct http_target){api->url, token, setting("SBXFS_HUB_CA")};
    return 0;
}

static int target_local_hub(struct hub_api *api, struct http_target *target, struct error *err)
{
    /* Acting as the owner instead would give a script more than its author meant. */
    if (setting("SBXFS_HUB_TOKEN"))
        return error_set(err, EINVAL, "$SBXFS_HUB_TOKEN is set, but $SBXFS_HUB_URL is not");
    autofree char *dir = hub_store_locate(err);
    if (!dir)
        return -EIO;
    autoclose int fd = socket_connect(dir, HUB_SOCKET);
    if (fd == -ENOENT || fd == -ECONNREFUSED)
        return error_set(err, ESRCH,
                         "no hub is running on %s; start one with sbxfs hub serve, or set "
                         "$SBXFS_HUB_URL",
                         dir);
    if (fd < 0)
        return error_system(err, fd, "cannot reach the hub on %s", dir);
    /* A socket's address is short, and the state directory's path need not be. */
    if ((api->dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_system(err, errno, "cannot open %s", dir);
    snprintf(api->socket, sizeof api->socket, "/proc/self/fd/%d/" HUB_SOCKET, api->dir_fd);
    *target = (struct http_target){.url = "http://localhost", .socket = api->socket};
    return 0;
}

int hub_api_open(struct hub_api *api, struct error *err)
{
    const char *url = setting("SBXFS_HUB_URL");
    struct http_target target;
    if ((url ? target_remote_hub(api, url, &target, err) : target_local_hub(api, &target, err)) < 0)
        return -EINVAL;
    if (!(api->base = event_base_new()))
        return error_system(err, errno, "cannot make an event loop");
    return (api->http = http_client_new(api->base, &target, err)) ? 0 : -ENOMEM;
}

void hub_api_close(struct hub_api *api)
{
    http_client_free(api->http);
    if (api->base)
        event_base_free(api->base);
    json_decref(api->body);
    if (api->socket[0])
        close(api->dir_fd);
    free(api->url);
}

int hub_api_explain(const struct http_answer *answer, struct error *err)
{
    autojson json_t *body = protocol_parse(answer->body, answer->length);
    const json_t *error = json_object_get(body, "error");
    if (!answer->status)
        return error_set(err, EIO, "no answer from the hub: %s", answer->failure);
    if (answer->status / 100 == 3)
        return error_set(err, EIO, "the hub's URL redirects, and redirects are never followed");
    if (!error)
        return error_set(err, EIO, "the answer is not a hub's (HTTP status %d)", answer->status);
    return error_code(err, protocol_text(error, "code"), "%s", protocol_text(error, "message"));
}

static void on_done(void *context, const struct http_answer *answer)
{
    struct hub_api *api = context;
    api->body = answer->status == 200 ? protocol_parse(answer->body, answer->length) : NULL;
    api->last_event_id = answer->last_event_id;
    if (!api->body)
        hub_api_explain(answer, &api->failure);
}

int hub_api_call(struct hub_api *api, const char *path, struct buffer *body, struct error *err)
{
    const struct http_request request = {
        .path = path, .body = body, .context = api, .done = on_done};
    if (http_transfer_start(api->http, &request, &api->transfer) < 0)
        return error_system(err, ENOMEM, "cannot send the request");
    error_set(&api->failure, EIO, "the event loop failed");
    while (api->transfer && event_base_loop(api->base, EVLOOP_ONCE) == 0)
        continue;
    *err = api->failure;
    return api->body ? 0 : -EIO;
}

void hub_api_print(const json_t *value)
{
    json_dumpf(value, stdout, JSON_COMPACT | (isatty(STDOUT_FILENO) ? JSON_ENSURE_ASCII : 0));
    putchar('\n');
    fflush(stdout);
}
