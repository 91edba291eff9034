#include "hub/channel.h"

#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "hub/artifact.h"
#include "hub/epoch.h"
#include "hub/events.h"

enum {
    TOMBSTONES = 4096, /* for each client */
    /* The sidecar ends a lease. This keeps ended ones from counting against the limit for ever. */
    LEASE_MS = 31 * 60 * 1000,
};

struct tombstone_key {
    char key[2 * NAME_LIMIT + 16];
};

static struct tombstone_key tombstone_for(const struct hub_runner *runner, const char *kind,
                                          const char *name)
{
    struct tombstone_key tombstone;
    snprintf(tombstone.key, sizeof tombstone.key, "%s %s %s", runner->member.name, kind, name);
    return tombstone;
}

static void add_tombstone(struct hub_client *client, struct tombstone_key tombstone)
{
    if (!client->tombstones)
        client->tombstones = json_object();
    json_object_del(client->tombstones, tombstone.key);
    if (json_object_size(client->tombstones) >= TOMBSTONES)
        json_object_del(client->tombstones,
                        json_object_iter_key(json_object_iter(client->tombstones)));
    json_object_set_new(
        client->tombstones, tombstone.key,
        json_integer(clock_monotonic_ms() + client->member.hub->options.timers.keep));
}

static bool has_tombstone(const struct hub_client *client, struct tombstone_key tombstone)
{
    return json_get_integer(client->tombstones, tombstone.key) > clock_monotonic_ms();
}

struct hub_channel *channel_find(const struct hub_runner *runner, const struct hub_client *client,
                                 const char *name)
{
    struct hub_channel *channel = runner->channels;
    while (channel && (channel->client != client || strcmp(channel->name, name) != 0))
        channel = channel->next;
    return channel;
}

static size_t count_leases(struct hub_channel *channel)
{
    const char *name;
    json_t *lease;
    void *next;
    json_object_foreach_safe (channel->leases, next, name, lease)
        if (!channel_find_lease(channel, name))
            json_object_del(channel->leases, name);
    return json_object_size(channel->leases);
}

/* Clients neither open nor close default channels, so the hub closes one to make room. */
static bool close_an_unused_default(struct hub_runner *runner)
{
    for (struct hub_channel *channel = runner->channels; channel; channel = channel->next) {
        const struct queued_command *command;
        DL_SEARCH_SCALAR(runner->commands, command, channel, channel);
        if (!channel->name[0] && !command && count_leases(channel) == 0) {
            channel_close(channel, "it was unused");
            return true;
        }
    }
    return false;
}

struct hub_channel *channel_open(struct hub_runner *runner, struct hub_client *client,
                                 const char *name, struct error *err)
{
    struct hub_channel *channel = channel_find(runner, client, name);
    if (channel)
        return channel;
    if (has_tombstone(client, tombstone_for(runner, "channel", name))) {
        error_code(err, "channel_closed", "channel %s was closed; use a new name", name);
        return NULL;
    }
    size_t count;
    DL_COUNT(runner->channels, channel, count);
    if (count >= HUB_CHANNELS && !close_an_unused_default(runner)) {
        hub_limit_error(err, runner, HUB_CHANNELS, "channels");
        return NULL;
    }
    autojson json_t *leases = json_object();
    if (!leases || !(channel = malloc(sizeof *channel))) {
        error_code(err, "unavailable", "out of memory");
        return NULL;
    }
    *channel = (struct hub_channel){.runner = runner,
                                    .client = client,
                                    .number = (int64_t)++runner->member.hub->sequence,
                                    .leases = json_incref(leases)};
    snprintf(channel->name, sizeof channel->name, "%s", name);
    DL_APPEND(runner->channels, channel);
    return channel;
}

static void release_commands(struct hub_channel *channel, const char *reason)
{
    struct queued_command *command, *next;
    DL_FOREACH_SAFE (channel->runner->commands, command, next) {
        if (command->channel != channel)
            continue;
        bool uploads = command->flags & OP_UPLOADS;
        /* An artifact.take that named no channel is delivered again on a new one. */
        bool ends = (command->flags & OP_CHANNEL) ||
                    (command->named_channel && (uploads || !command->admitted));
        if (ends) {
            queue_fail(command, "channel_closed", "the command's channel was closed: %s", reason);
            continue;
        }
        command->channel = NULL;
        if (uploads) {
            artifact_cancel_upload(command);
            command->running = false;
            command->delivered_ms = 0;
        }
    }
}

void channel_close(struct hub_channel *channel, const char *reason)
{
    struct hub_runner *runner = channel->runner;
    release_commands(channel, reason);
    channel_resume(channel);
    autojson json_t *event = json_pack("{s:s,s:s}", "event", "channel.closed", "reason", reason);
    queue_address(event, NULL, runner, channel);
    events_add(channel->client, event);
    DL_DELETE(runner->channels, channel);
    json_decref(channel->leases);
    free(channel);
    runner->channels_version++;
    epoch_wake(runner);
}

void channel_close_all(struct hub_runner *runner, const struct hub_client *client,
                       const char *reason)
{
    struct hub_channel *channel, *next;
    DL_FOREACH_SAFE (runner->channels, channel, next)
        if (!client || channel->client == client)
            channel_close(channel, reason);
}

void channel_close_by_name(struct hub_runner *runner, struct hub_client *client, const char *name)
{
    struct hub_channel *channel = channel_find(runner, client, name);
    if (channel)
        channel_close(channel, "the client closed it");
    if (*name)
        add_tombstone(client, tombstone_for(runner, "channel", name));
}

static void on_paused_gone(void *context)
{
    struct hub_channel *channel = context;
    channel->paused = NULL;
}

void channel_pause(struct hub_channel *channel, struct exchange *exchange)
{
    channel_resume(channel);
    channel->paused = exchange;
    channel->paused_ms = clock_monotonic_ms();
    exchange_hold(exchange, on_paused_gone, NULL, channel);
}

void channel_resume(struct hub_channel *channel)
{
    if (channel->paused)
        exchange_respond_json(steal_pointer(&channel->paused), 200,
                              json_pack("{s:b}", "accepted", false));
}

json_t *channel_find_lease(const struct hub_channel *channel, const char *name)
{
    json_t *lease = json_object_get(channel->leases, name);
    return json_get_integer(lease, "until") > clock_monotonic_ms() ? lease : NULL;
}

int channel_add_lease(struct hub_channel *channel, const json_t *request, struct error *err)
{
    struct hub_runner *runner = channel->runner;
    const char *name = protocol_text(request, "lease");
    if (has_tombstone(channel->client, tombstone_for(runner, "lease", name)))
        return error_code(err, "lease_revoked", "lease %s was revoked; use a new name", name);
    size_t count = 0;
    for (struct hub_channel *each = runner->channels; each; each = each->next) {
        count += count_leases(each);
        if (each != channel && each->client == channel->client && channel_find_lease(each, name))
            return error_code(err, "invalid_request", "lease %s exists on another channel", name);
    }
    if (channel_find_lease(channel, name))
        return 0;
    if (count >= HUB_LEASES)
        return hub_limit_error(err, runner, HUB_LEASES, "leases");
    json_t *lease = json_pack("{s:O*,s:I}", "id", json_object_get(request, "id"), "until",
                              (json_int_t)clock_monotonic_ms() + LEASE_MS);
    if (json_object_set_new(channel->leases, name, lease) < 0)
        return error_code(err, "unavailable", "out of memory");
    return 0;
}

void channel_confirm_lease(const struct queued_command *command, bool created)
{
    const char *name = protocol_text(command->request, "lease");
    json_t *lease = channel_find_lease(command->channel, name);
    if (created)
        json_object_set_new(lease, "created", json_true());
    else if (!json_get_bool(lease, "created"))
        json_object_del(command->channel->leases, name);
}

struct hub_channel *channel_revoke_lease(struct hub_runner *runner, struct hub_client *client,
                                         const char *name)
{
    add_tombstone(client, tombstone_for(runner, "lease", name));
    struct queued_command *command, *next;
    DL_FOREACH_SAFE (runner->commands, command, next)
        if (command->client == client && !command->admitted &&
            strcmp(protocol_text(command->request, "op"), "lease.create") == 0 &&
            strcmp(protocol_text(command->request, "lease"), name) == 0)
            queue_fail(command, "lease_revoked", "lease %s was revoked before it began", name);
    for (struct hub_channel *channel = runner->channels; channel; channel = channel->next)
        if (channel->client == client && json_object_del(channel->leases, name) == 0)
            return channel;
    return NULL;
}
