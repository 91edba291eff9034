/*
 * A channel on the runner: its own connection to the sidecar, so that its streams and leases end
 * with it and its back-pressure holds up no other, and its events on their way to the hub.
 */
#include <string.h>
#include <utlist.h>

#include "runner/commands.h"

struct queued_event {
    struct queued_event *prev, *next;
    char lease[NAME_LIMIT + 1]; /* set for a tool call, which is posted by itself */
    size_t length;
    char text[];
};

struct runner_channel {
    struct runner_channel *prev, *next;
    struct runner_state *runner;
    int64_t number;
    json_t *client;
    struct sidecar_socket *sidecar; /* NULL once the sidecar has closed it */

    struct queued_event *events;
    size_t bytes;
    struct runner_post post;
    /* The message that the hub has yet to accept. It must not change between attempts. */
    int64_t sequence;
    size_t count;
    bool batch_fixed, is_last;
};

struct sidecar_socket *channels_socket(const struct runner_channel *channel)
{
    return channel->sidecar;
}

static void drop_first_event(struct runner_channel *channel)
{
    struct queued_event *event = channel->events;
    DL_DELETE(channel->events, event);
    channel->bytes -= event->length;
    free(event);
}

/* A stream gets no reply here, which could overtake its events. The hub replies at the close. */
static void disconnect(struct runner_channel *channel)
{
    sidecar_socket_close(&channel->sidecar);
    struct runner_command *command, *next;
    DL_FOREACH_SAFE (channel->runner->commands, command, next) {
        if (command->channel == channel && command->is_stream)
            commands_remove(command);
        else if (command->channel == channel)
            commands_finish(command, protocol_failure("channel_closed", "the channel was closed"));
    }
}

static void free_channel(struct runner_channel *channel)
{
    disconnect(channel);
    http_transfer_cancel(&channel->post.transfer);
    while (channel->events)
        drop_first_event(channel);
    DL_DELETE(channel->runner->channels, channel);
    json_decref(channel->client);
    free(channel);
}

static void fix_batch(struct runner_channel *channel)
{
    size_t bytes = 0;
    const struct queued_event *event = channel->events;
    bool is_call = event && event->lease[0];
    for (channel->count = is_call; !is_call && event && !event->lease[0] && bytes < PROTOCOL_BATCH;
         event = event->next) {
        bytes += event->length;
        channel->count++;
    }
    channel->is_last = !channel->sidecar && !event;
    channel->sequence++;
    channel->batch_fixed = true;
}

static void flush(struct runner_channel *channel)
{
    if (channel->post.transfer || (!channel->events && channel->sidecar))
        return;
    if (!channel->batch_fixed)
        fix_batch(channel);
    autobuffer struct buffer text = {0};
    buffer_printf(&text, "{\"channel\":%lld,\"sequence\":%lld,%s\"events\":[",
                  (long long)channel->number, (long long)channel->sequence,
                  channel->is_last ? "\"closed\":true," : "");
    const struct queued_event *event = channel->events;
    for (size_t i = 0; event && i < channel->count; i++, event = event->next) {
        buffer_puts(&text, i ? "," : "");
        buffer_append(&text, event->text, event->length);
    }
    buffer_puts(&text, "]}");
    runner_post(&channel->post, channel->events && channel->events->lease[0] ? "tool" : "event",
                &text, false);
}

/* The hub no longer knows the lease, so the call must fail instead of waiting. */
static void revoke_lease(struct runner_channel *channel, const char *lease)
{
    if (channel->sidecar)
        sidecar_socket_send(channel->sidecar,
                            commands_wrap_request(channel->runner, channel->client, json_array(),
                                                  json_pack("{s:s,s:s,s:s}", "id", OWN_ID "revoke",
                                                            "op", "lease.revoke", "lease", lease)));
}

static void on_posted(void *context, int status, json_t *body)
{
    struct runner_channel *channel = context;
    const json_t *error = json_object_get(body, "error");
    const char *code = protocol_text(error, "code");
    bool revoked = strcmp(code, "lease_revoked") == 0 && channel->events;
    if (strcmp(code, "channel_closed") == 0 ||
        (channel->is_last && json_get_bool(body, "accepted"))) {
        free_channel(channel);
        return;
    }
    if (status != 200 && !revoked) {
        runner_reset(channel->runner, "the hub refused events: %.200s",
                     protocol_text(error, "message"));
        return;
    }
    if (revoked)
        revoke_lease(channel, channel->events->lease);
    if (revoked || json_get_bool(body, "accepted")) {
        for (; channel->count && channel->events; channel->count--)
            drop_first_event(channel);
        channel->batch_fixed = false;
    }
    if (channel->sidecar)
        sidecar_socket_pause(channel->sidecar, channel->bytes >= 2 * PROTOCOL_BATCH);
    flush(channel);
}

static void on_ended(void *context)
{
    disconnect(context);
    flush(context);
}

static void enqueue(struct runner_channel *channel, const json_t *message, const char *line,
                    size_t length)
{
    struct queued_event *event = malloc(sizeof *event + length);
    if (!event) {
        on_ended(channel);
        return;
    }
    bool is_call = strcmp(protocol_text(message, "event"), "tool.call") == 0;
    snprintf(event->lease, sizeof event->lease, "%s",
             is_call ? protocol_text(message, "lease") : "");
    event->length = length;
    memcpy(event->text, line, length);
    DL_APPEND(channel->events, event);
    channel->bytes += length;
    if (channel->bytes >= 2 * PROTOCOL_BATCH)
        sidecar_socket_pause(channel->sidecar, true);
    flush(channel);
}

static void on_message(void *context, json_t *message, const char *line, size_t length)
{
    struct runner_channel *channel = context;
    struct runner_command *command = commands_find(channel->runner, protocol_text(message, "id"));
    bool is_reply = json_object_get(message, "ok");
    if (is_reply && (!command || command->channel != channel))
        return;
    if (is_reply && !command->is_stream) {
        commands_take_reply(command, message);
        return;
    }
    if (is_reply)
        commands_remove(command);
    enqueue(channel, message, line, length);
}

static bool is_open(const struct runner_state *runner, int64_t number)
{
    for (size_t i = 0; i < json_array_size(runner->open_numbers); i++)
        if (json_integer_value(json_array_get(runner->open_numbers, i)) == number)
            return true;
    return false;
}

struct runner_channel *channels_connect(struct runner_state *runner, int64_t number, json_t *client,
                                        struct error *err)
{
    struct runner_channel *known;
    DL_SEARCH_SCALAR(runner->channels, known, number, number);
    if (!is_open(runner, number) || (known && !known->sidecar)) {
        error_code(err, "channel_closed", "the channel was closed");
        return NULL;
    }
    if (known)
        return known;
    autofree struct runner_channel *channel = malloc(sizeof *channel);
    if (!channel) {
        error_code(err, "unavailable", "out of memory");
        return NULL;
    }
    *channel = (struct runner_channel){
        .runner = runner, .number = number, .post = {NULL, runner, channel, on_posted}};
    channel->sidecar =
        sidecar_socket_open(runner->base, runner->workspace, false,
                            &(struct sidecar_socket_handler){channel, on_message, on_ended}, err);
    if (!channel->sidecar)
        return NULL;
    channel->client = json_incref(client);
    DL_APPEND(runner->channels, channel);
    return steal_pointer(&channel);
}

bool channels_have_events(const struct runner_state *runner)
{
    const struct runner_channel *channel = runner->channels;
    while (channel && !channel->events)
        channel = channel->next;
    return channel;
}

void channels_keep(struct runner_state *runner, json_t *numbers)
{
    json_decref(runner->open_numbers);
    runner->open_numbers = json_incref(numbers);
    struct runner_channel *channel, *next;
    DL_FOREACH_SAFE (runner->channels, channel, next)
        if (!is_open(runner, channel->number))
            free_channel(channel);
}
