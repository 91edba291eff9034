#include <string.h>

#include "base/file.h"
#include "base/number.h"
#include "cli/remote/hub_api.h"
#include "cli/remote/remote.h"
#include "ipc/framing.h"
#include "ipc/hub_protocol.h"
#include "ipc/token.h"

/* Picks the events of one request out of the client's server-sent events. */
struct event_filter {
    struct http_transfer *transfer;
    const char *id;
    bool begun;
    uint64_t first; /* the last event from before the request */
    uint64_t current, handled;
    struct buffer text;
    struct error failure;
};

static void take_line(struct event_filter *filter, const char *line, size_t length)
{
    uint64_t id;
    if (text_starts_with(line, "id: ") && number_after(line, "id:", 10, &id) == 0)
        filter->current = id;
    if (!text_starts_with(line, "data: ") || filter->current <= filter->first)
        return;
    autojson json_t *event = protocol_parse(line + 6, length - 6);
    const char *name = protocol_text(event, "event");
    if (*name && strcmp(name, PROTOCOL_STARTED) != 0 &&
        strcmp(protocol_text(event, "id"), filter->id) == 0)
        hub_api_print(event);
    filter->handled = filter->current;
}

static void on_piece(void *context, const struct http_answer *answer)
{
    struct event_filter *filter = context;
    struct buffer *text = &filter->text;
    filter->begun = true;
    filter->first = answer->last_event_id;
    if (answer->length == 0)
        return;
    size_t start = 0, from = text->length;
    buffer_append(text, answer->body, answer->length);
    for (const char *end;
         !text->failed && (end = memchr(text->data + from, '\n', text->length - from));) {
        take_line(filter, text->data + start, (size_t)(end - text->data) - start);
        from = start = (size_t)(end - text->data) + 1;
    }
    if (start)
        buffer_consume(text, start);
}

static void on_events_end(void *context, const struct http_answer *answer)
{
    struct event_filter *filter = context;
    if (answer->status == 200)
        error_set(&filter->failure, EIO, "the hub ended the events early");
    else
        hub_api_explain(answer, &filter->failure);
}

/* The reply says which event is its last, since the two come by different connections. */
static int send_and_follow(struct hub_api *api, struct event_filter *filter, const char *path,
                           struct buffer *body, struct error *err)
{
    const struct http_request events = {
        .path = "/api/v1/events", .context = filter, .done = on_events_end, .piece = on_piece};
    if (http_transfer_start(api->http, &events, &filter->transfer) < 0)
        return error_system(err, ENOMEM, "cannot follow the events");
    while (filter->transfer && !filter->begun)
        event_base_loop(api->base, EVLOOP_ONCE);
    if (filter->begun && hub_api_call(api, path, body, err) < 0)
        return -EIO;
    while (filter->transfer && filter->handled < api->last_event_id)
        event_base_loop(api->base, EVLOOP_ONCE);
    *err = filter->failure;
    return filter->begun && filter->handled >= api->last_event_id ? 0 : -EIO;
}

static int send_request(struct hub_api *api, const char *runner, json_t *request, struct error *err)
{
    bool streams = json_get_bool(request, "stream");
    char id[RANDOM_NAME_LENGTH + 1];
    if (streams && !json_object_get(request, "id")) {
        if (token_random(id, 12, err) < 0)
            return -EIO;
        json_object_set_new(request, "id", json_string(id));
    }
    char path[128];
    snprintf(path, sizeof path, "/api/v1/runners/%s/requests", runner);
    autobuffer struct buffer body = {0};
    json_large_dump(&body, request);
    if (!streams)
        return hub_api_call(api, path, &body, err);
    struct event_filter filter = {.id = protocol_text(request, "id")};
    int result = send_and_follow(api, &filter, path, &body, err);
    http_transfer_cancel(&filter.transfer);
    buffer_free(&filter.text);
    return result;
}

static json_t *read_request(const char *operand, struct error *err)
{
    if (strcmp(operand, "-") != 0)
        return framing_parse(operand, strlen(operand), FRAMING_OWNER_LIMIT, err);
    autobuffer struct buffer text = {0};
    int result = file_read_all(STDIN_FILENO, FRAMING_OWNER_LIMIT, &text);
    if (result == 0 || result == -EFBIG)
        return framing_parse(text.data, text.length, FRAMING_OWNER_LIMIT, err);
    error_system(err, result, "cannot read the request");
    return NULL;
}

int remote_hub_send(const struct arguments *args)
{
    const char *runner = args->operands[0];
    if (!text_is_name(runner))
        return command_usage_error(args, "\"%s\" is not a runner's name: " NAME_RULE, runner);
    struct error err;
    autojson json_t *request = read_request(args->operands[1], &err);
    autohub struct hub_api api = {0};
    int result = request && hub_api_open(&api, &err) == 0
                     ? send_request(&api, runner, request, &err)
                     : -EINVAL;
    if (api.body)
        hub_api_print(api.body);
    if (result < 0)
        return command_fail(&err);
    return json_get_bool(api.body, "ok") ? 0 : EXIT_REFUSED;
}
