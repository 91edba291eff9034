#include "hub/queue.h"

#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "hub/artifact.h"
#include "hub/channel.h"
#include "hub/epoch.h"
#include "hub/events.h"
#include "hub/members.h"
#include "hub/placement.h"

#define MAY_HAVE_RUN "; it may have run. Send it again with its idempotency key to find out"

static bool is_operation(const struct queued_command *command, const char *name)
{
    return strcmp(protocol_text(command->request, "op"), name) == 0;
}

size_t queue_length(const struct hub_runner *runner)
{
    size_t count;
    const struct queued_command *command;
    DL_COUNT(runner->commands, command, count);
    return count;
}

int queue_check_room(const struct hub_runner *runner, struct error *err)
{
    size_t queued = 0;
    for (const struct queued_command *command = runner->commands; command; command = command->next)
        queued += !command->admitted;
    if (queued >= HUB_QUEUED)
        return hub_limit_error(err, runner, HUB_QUEUED, "queued commands");
    if (queue_length(runner) >= HUB_COMMANDS)
        return hub_limit_error(err, runner, HUB_COMMANDS, "commands under way");
    return 0;
}

struct queued_command *queue_find(const struct hub_runner *runner, const char *id)
{
    struct queued_command *command = runner->commands;
    while (command && strcmp(command->id, id) != 0)
        command = command->next;
    return command;
}

/* The command stays in memory, so its size goes on counting against the client's account. */
static void on_waiter_gone(void *context)
{
    struct queued_command *command = context;
    command->waiter = NULL;
    command->client->member.account.bytes += command->size;
}

int queue_add(const struct hub_call *call, struct hub_runner *runner, struct hub_channel *channel,
              json_t *request, struct error *err)
{
    struct hub *hub = call->hub;
    autofree struct queued_command *command = calloc(1, sizeof *command);
    if (!command)
        return error_code(err, "unavailable", "out of memory");
    *command = (struct queued_command){.runner = runner,
                                       .client = call->client,
                                       .channel = channel,
                                       .named_channel = channel && channel->name[0],
                                       .flags = protocol_flags(request),
                                       .size = call->length,
                                       .queued_ms = clock_monotonic_ms(),
                                       .waiter = call->exchange};
    snprintf(command->id, sizeof command->id, "%s-%llu", hub->boot,
             (unsigned long long)++hub->sequence);
    bool keyed = json_is_string(json_object_get(request, "idempotency_key"));
    if (!keyed && !(command->flags & OP_UNKEYED) &&
        json_object_set_new(request, "idempotency_key", json_sprintf("hub-%s", command->id)) < 0)
        return error_code(err, "unavailable", "out of memory");
    json_object_del(request, "channel");
    command->request = json_incref(request);
    exchange_hold(call->exchange, on_waiter_gone, NULL, command);
    DL_APPEND(runner->commands, command);
    steal_pointer(&command);
    epoch_wake(runner);
    return 0;
}

/* A close waits for its open. If it ran first, the session or run would be left open. */
static bool awaits_its_open(const struct queued_command *command)
{
    static const struct {
        const char *open, *close, *name;
    } pairs[] = {{"session.open", "session.close", "session"}, {"run.open", "run.close", "run"}};
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        if (!is_operation(command, pairs[i].close))
            continue;
        const json_t *name = json_object_get(command->request, pairs[i].name);
        for (const struct queued_command *each = command->runner->commands; each != command;
             each = each->next)
            if (each->client == command->client && is_operation(each, pairs[i].open) &&
                json_equal(json_object_get(each->request, pairs[i].name), name))
                return true;
    }
    return false;
}

static bool is_due(const struct queued_command *command, int64_t now_ms)
{
    int64_t timeout_ms = command->runner->member.hub->options.timers.redeliver;
    return !command->running &&
           (!command->delivered_ms || now_ms - command->delivered_ms >= timeout_ms) &&
           !awaits_its_open(command);
}

bool queue_deliver(struct hub_runner *runner, struct buffer *out)
{
    struct hub *hub = runner->member.hub;
    int64_t now_ms = clock_monotonic_ms();
    bool any = false;
    struct queued_command *command, *next;
    DL_FOREACH_SAFE (runner->commands, command, next) {
        if (!is_due(command, now_ms) || out->length > PROTOCOL_BATCH)
            continue;
        /* An upload starts afresh, on the default channel of the new epoch. */
        struct error err;
        if ((command->flags & OP_UPLOADS) && !command->channel &&
            !(command->channel = channel_open(runner, command->client, "", &err))) {
            queue_fail(command, err.code, "%s", err.message);
            continue;
        }
        buffer_printf(out, "%s{\"id\":\"%s\",\"client\":\"%s@%s\",\"channel\":%lld,\"request\":",
                      any ? "," : "", command->id, command->client->member.name, hub->store->id,
                      (long long)(command->channel ? command->channel->number : 0));
        json_large_dump(out, command->request);
        buffer_puts(out, "}");
        hub->counters.redelivered += command->delivered_ms || command->admitted;
        /* A long request takes a while to arrive. */
        command->delivered_ms = now_ms + (int64_t)(command->size / PROTOCOL_BATCH) * 1000;
        any = true;
    }
    return any;
}

json_t *queue_admit(struct queued_command *command)
{
    struct error err;
    if ((command->admitted ? members_check_request : members_check_new_request)(
            command->runner, command->client, command->request, &err) < 0) {
        if (command->admitted)
            queue_fail(command, "command_uncertain", "%s" MAY_HAVE_RUN, err.message);
        else if (strcmp(err.code, "runner_offline") == 0)
            queue_fail(command, err.code, "%s", err.message);
        else
            queue_fail(command, "command_not_admitted", "%s", err.message);
        return NULL;
    }
    /* The exec's own reply comes only at its end, so this says when exec.stdin can follow. */
    if (!command->admitted && json_get_bool(command->request, "stream")) {
        autojson json_t *event = json_pack("{s:s}", "event", PROTOCOL_STARTED);
        queue_address(event, json_object_get(command->request, "id"), command->runner,
                      command->channel);
        events_add(command->client, event);
    }
    command->admitted = command->running = true;
    return members_allowed_profiles(command->runner, command->client);
}

void queue_address(json_t *message, json_t *request_id, const struct hub_runner *runner,
                   const struct hub_channel *channel)
{
    if (request_id)
        json_object_set(message, "id", request_id);
    else
        json_object_del(message, "id");
    json_object_set_new(message, "runner", json_string(runner->member.name));
    if (channel && channel->name[0])
        json_object_set_new(message, "channel", json_string(channel->name));
    else
        json_object_del(message, "channel");
}

static json_t *reduce_to_states(const json_t *reply)
{
    const json_t *items = json_object_get(json_object_get(reply, "result"), "items");
    json_t *reduced = json_array();
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        json_array_append_new(reduced,
                              json_pack("{s:s,s:s}", "session", protocol_text(item, "session"),
                                        "state", protocol_text(item, "state")));
    }
    return json_pack("{s:o}", "items", reduced);
}

static void apply_effects(struct queued_command *command, json_t *reply)
{
    bool ok = json_get_bool(reply, "ok");
    struct hub *hub = command->runner->member.hub;
    hub->counters.succeeded += ok;
    hub->counters.failed += !ok;
    if (ok && command->client->member.revoked && is_operation(command, "session.list"))
        json_object_set_new(reply, "result", reduce_to_states(reply));
    artifact_drop_closed_run(command->client, command->runner->member.name, command->request,
                             reply);
    if (ok && is_operation(command, "session.close"))
        placement_forget_session(command);
    if (command->channel && is_operation(command, "lease.create"))
        channel_confirm_lease(command, ok);
}

void queue_complete(struct queued_command *command, json_t *reply)
{
    apply_effects(command, reply);
    queue_address(reply, json_object_get(command->request, "id"), command->runner,
                  command->channel);
    if (json_get_bool(command->request, "stream")) {
        events_add(command->client, reply);
        if (command->waiter)
            events_announce_last(command->client, command->waiter);
    }
    if (command->waiter)
        exchange_respond_json(command->waiter, 200, json_incref(reply));
    else
        command->client->member.account.bytes -= command->size;
    DL_DELETE(command->runner->commands, command);
    if (command->runner->commands)
        epoch_wake(command->runner);
    artifact_cancel_upload(command);
    json_decref(command->request);
    json_decref(reply);
    free(command);
}

void queue_expire(struct hub_runner *runner, int64_t now_ms)
{
    int64_t timeout_ms = runner->member.hub->options.timers.expire;
    struct queued_command *command, *next;
    DL_FOREACH_SAFE (runner->commands, command, next)
        if (!command->admitted && now_ms - command->queued_ms >= timeout_ms)
            queue_fail(command, "command_expired",
                       "runner %s did not start the command within %g s", runner->member.name,
                       (double)timeout_ms / 1000);
}

void queue_restart(struct hub_runner *runner)
{
    const char *name = runner->member.name;
    struct queued_command *command, *next;
    DL_FOREACH_SAFE (runner->commands, command, next) {
        command->running = false;
        command->delivered_ms = 0;
        if (!json_array_size(json_object_get(command->request, "credentials")))
            continue;
        if (command->admitted)
            queue_fail(command, "command_uncertain",
                       "runner %s reconnected during a command with credentials" MAY_HAVE_RUN,
                       name);
        else
            queue_fail(command, "command_not_admitted",
                       "runner %s reconnected, which ends references to credentials", name);
    }
}

void queue_abandon(struct hub_runner *runner)
{
    struct error err;
    while (runner->commands && members_check_runner(runner, &err) < 0) {
        if (runner->commands->admitted)
            queue_fail(runner->commands, "command_uncertain", "%s" MAY_HAVE_RUN, err.message);
        else
            queue_fail(runner->commands, err.code, "%s", err.message);
    }
}

void queue_withdraw(struct hub_runner *runner, const struct hub_client *client, bool all)
{
    struct queued_command *command, *next;
    DL_FOREACH_SAFE (runner->commands, command, next) {
        if (command->client == client && !command->admitted)
            queue_fail(command, "command_not_admitted",
                       "the grant of client %s changed before the command started",
                       client->member.name);
        else if (command->client == client && all)
            queue_fail(command, "command_uncertain",
                       "the grant of client %s was narrowed after the command started",
                       client->member.name);
    }
}
