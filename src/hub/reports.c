/* What a runner tells and asks the hub between polls. The epoch has been checked. */
#include <string.h>
#include <utlist.h>

#include "hub/channel.h"
#include "hub/epoch.h"
#include "hub/events.h"
#include "hub/routes.h"

void reports_serve_admit(const struct hub_call *call)
{
    autojson json_t *message = hub_parse_message(call);
    if (!message)
        return;
    const json_t *ids = json_object_get(message, "commands");
    json_t *admitted = json_object();
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        struct queued_command *command = id ? queue_find(call->runner, id) : NULL;
        json_t *profiles = command && command->delivered_ms ? queue_admit(command) : NULL;
        if (profiles)
            json_object_set_new(admitted, id, json_pack("{s:o}", "profiles", profiles));
    }
    exchange_respond_json(call->exchange, 200, json_pack("{s:o}", "admitted", admitted));
}

/* A message about any other command is a late duplicate, and is ignored. */
static struct queued_command *admitted_command(const struct hub_runner *runner,
                                               const json_t *message)
{
    struct queued_command *command = queue_find(runner, protocol_text(message, "id"));
    return command && command->admitted ? command : NULL;
}

static bool is_reply(const json_t *message)
{
    return json_is_boolean(json_object_get(message, "ok"));
}

static void accept_message(const struct hub_call *call)
{
    exchange_respond_json(call->exchange, 200, json_pack("{s:b}", "accepted", true));
}

void reports_serve_result(const struct hub_call *call)
{
    autojson json_t *message = hub_parse_message(call);
    if (!message)
        return;
    epoch_set_report(call->runner, json_object_get(message, "report"));
    const json_t *replies = json_object_get(message, "replies");
    for (size_t i = 0; i < json_array_size(replies); i++) {
        json_t *reply = json_array_get(replies, i);
        struct queued_command *command = admitted_command(call->runner, reply);
        if (command && is_reply(reply))
            queue_complete(command, json_incref(reply));
    }
    accept_message(call);
}

/* The channel, if the message is the next in sequence and fits. Otherwise the call is answered. */
static struct hub_channel *accept_sequence(const struct hub_call *call, const json_t *message)
{
    struct hub_channel *channel;
    DL_SEARCH_SCALAR(call->runner->channels, channel, number, json_get_integer(message, "channel"));
    int64_t sequence = json_get_integer(message, "sequence");
    if (!channel) {
        exchange_refuse(call->exchange, 410, "channel_closed", "this runner has no such channel");
    } else if (sequence <= channel->sequence) {
        accept_message(call);
    } else if (sequence > channel->sequence + 1) {
        exchange_refuse(call->exchange, 400, "invalid_request", "the next sequence number is %lld",
                        (long long)channel->sequence + 1);
    } else if (events_are_full(channel->client)) {
        channel_pause(channel, call->exchange);
    } else {
        channel->sequence = sequence;
        return channel;
    }
    return NULL;
}

static void pass_on(struct hub_channel *channel, json_t *event, json_t *request_id)
{
    queue_address(event, request_id, channel->runner, channel);
    events_add(channel->client, event);
}

static void take_event(struct hub_channel *channel, json_t *event)
{
    struct queued_command *command = admitted_command(channel->runner, event);
    const char *lease = protocol_text(event, "lease");
    if (command && command->channel == channel && is_reply(event)) {
        queue_complete(command, json_incref(event));
    } else if (command && command->channel == channel) {
        pass_on(channel, event, json_object_get(command->request, "id"));
    } else if (channel_find_lease(channel, lease)) {
        pass_on(channel, event, json_object_get(channel_find_lease(channel, lease), "id"));
        if (strcmp(protocol_text(event, "event"), "lease.ended") == 0)
            json_object_del(channel->leases, lease);
    }
}

void reports_serve_event(const struct hub_call *call)
{
    autojson json_t *message = hub_parse_message(call);
    struct hub_channel *channel = message ? accept_sequence(call, message) : NULL;
    if (!channel)
        return;
    const json_t *events = json_object_get(message, "events");
    for (size_t i = 0; i < json_array_size(events); i++)
        take_event(channel, json_array_get(events, i));
    if (json_get_bool(message, "closed"))
        channel_close(channel, "the workspace closed it");
    accept_message(call);
}

void reports_serve_tool(const struct hub_call *call)
{
    autojson json_t *message = hub_parse_message(call);
    struct hub_channel *channel = message ? accept_sequence(call, message) : NULL;
    if (!channel)
        return;
    json_t *event = json_array_get(json_object_get(message, "events"), 0);
    json_t *lease = channel_find_lease(channel, protocol_text(event, "lease"));
    if (!lease) {
        exchange_refuse(call->exchange, 410, "lease_revoked", "this channel has no such lease");
        return;
    }
    pass_on(channel, event, json_object_get(lease, "id"));
    accept_message(call);
}
