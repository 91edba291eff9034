#include "cli/remote/dial.h"

#include <string.h>

#include "base/socket.h"
#include "hub/store.h"
#include "ipc/hub_protocol.h"

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static int aim_far(struct dial *dial, const char *url, struct http_target *target,
                   struct error *err)
{
    const char *token = setting("SBXFS_HUB_TOKEN");
    if (!(dial->url = http_check_url(url, err)))
        return error_set(err, EINVAL, "$SBXFS_HUB_URL: %s", err->message);
    if (!token || !token_is_hex(token, TOKEN_LENGTH))
        return error_set(err, EINVAL,
                         "$SBXFS_HUB_TOKEN must be the 64 digits that sbxfs hub client printed");
    *target = (struct http_target){dial->url, token, setting("SBXFS_HUB_CA")};
    return 0;
}

static int aim_near(struct dial *dial, struct http_target *target, struct error *err)
{
    /* Acting as the owner instead would give a script more than its author meant. */
    if (setting("SBXFS_HUB_TOKEN"))
        return error_set(err, EINVAL, "$SBXFS_HUB_TOKEN is set, but $SBXFS_HUB_URL is not");
    if (!(dial->dir = hub_store_locate(err)))
        return -EIO;
    autoclose int fd = socket_connect(dial->dir, HUB_SOCKET);
    if (fd == -ENOENT || fd == -ECONNREFUSED)
        return error_set(err, ESRCH,
                         "no hub is running on %s; start one with sbxfs hub serve, or set "
                         "$SBXFS_HUB_URL",
                         dial->dir);
    if (fd < 0)
        return error_system(err, fd, "cannot reach the hub on %s", dial->dir);
    /* A socket's address is short, and the state directory's path need not be. */
    if (!(dial->folder = opendir(dial->dir)))
        return error_system(err, errno, "cannot open %s", dial->dir);
    snprintf(dial->socket, sizeof dial->socket, "/proc/self/fd/%d/" HUB_SOCKET,
             dirfd(dial->folder));
    *target = (struct http_target){.url = "http://localhost", .socket = dial->socket};
    return 0;
}

int dial_open(struct dial *dial, struct error *err)
{
    const char *url = setting("SBXFS_HUB_URL");
    struct http_target target;
    if ((url ? aim_far(dial, url, &target, err) : aim_near(dial, &target, err)) < 0)
        return -EINVAL;
    if (!(dial->base = event_base_new()))
        return error_system(err, errno, "cannot make an event loop");
    return (dial->http = http_client_new(dial->base, &target, err)) ? 0 : -ENOMEM;
}

void dial_close(struct dial *dial)
{
    http_client_free(dial->http);
    if (dial->base)
        event_base_free(dial->base);
    json_decref(dial->body);
    if (dial->folder)
        closedir(dial->folder);
    free(dial->url);
    free(dial->dir);
}

int dial_explain(const struct http_answer *answer, struct error *err)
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
    struct dial *dial = context;
    dial->body = answer->status == 200 ? protocol_parse(answer->body, answer->length) : NULL;
    dial->last_event_id = answer->last_event_id;
    if (!dial->body)
        dial_explain(answer, &dial->failure);
}

int dial_call(struct dial *dial, const char *path, struct buffer *body, struct error *err)
{
    const struct http_request request = {
        .path = path, .body = body, .context = dial, .done = on_done};
    if (transfer_start(dial->http, &request, &dial->transfer) < 0)
        return error_system(err, ENOMEM, "cannot send the request");
    error_set(&dial->failure, EIO, "the event loop failed");
    while (dial->transfer && event_base_loop(dial->base, EVLOOP_ONCE) == 0)
        continue;
    *err = dial->failure;
    return dial->body ? 0 : -EIO;
}

void dial_print(const json_t *value)
{
    json_dumpf(value, stdout, JSON_COMPACT | (isatty(STDOUT_FILENO) ? JSON_ENSURE_ASCII : 0));
    putchar('\n');
    fflush(stdout);
}
