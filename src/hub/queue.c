#include "hub/queue.h"

#include <stdarg.h>
#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "hub/artifact.h"
#include "hub/channel.h"
#include "hub/epoch.h"
#include "hub/events.h"
#include "hub/placement.h"
#include "hub/roster.h"

#define MAY_HAVE_RUN "; it may have run. Send it again with its idempotency key to find out"

static bool is_operation(const struct order *order, const char *name)
{
    return strcmp(protocol_text(order->request, "op"), name) == 0;
}

size_t queue_length(const struct runner *runner)
{
    size_t count;
    const struct order *order;
    DL_COUNT(runner->orders, order, count);
    return count;
}

int queue_check_room(const struct runner *runner, struct error *err)
{
    size_t queued = 0;
    for (const struct order *order = runner->orders; order; order = order->next)
        queued += !order->admitted;
    if (queued >= HUB_QUEUED)
        return hub_limit_error(err, runner, HUB_QUEUED, "queued commands");
    if (queue_length(runner) >= HUB_ORDERS)
        return hub_limit_error(err, runner, HUB_ORDERS, "commands under way");
    return 0;
}

struct order *queue_find(const struct runner *runner, const char *id)
{
    struct order *order = runner->orders;
    while (order && strcmp(order->id, id) != 0)
        order = order->next;
    return order;
}

/* The order stays, and with it the cost that the connection bore until now. */
static void on_waiter_gone(void *context)
{
    struct order *order = context;
    order->waiter = NULL;
    order->client->member.account.bytes += order->size;
}

int queue_add(const struct call *call, struct runner *runner, struct channel *channel,
              json_t *request, struct error *err)
{
    struct hub *hub = call->hub;
    autofree struct order *order = calloc(1, sizeof *order);
    if (!order)
        return error_code(err, "unavailable", "out of memory");
    *order = (struct order){.runner = runner,
                            .client = call->client,
                            .channel = channel,
                            .named_channel = channel && channel->name[0],
                            .flags = protocol_flags(request),
                            .size = call->length,
                            .queued_ms = clock_monotonic_ms(),
                            .waiter = call->exchange};
    snprintf(order->id, sizeof order->id, "%s-%llu", hub->boot,
             (unsigned long long)++hub->sequence);
    bool keyed = json_is_string(json_object_get(request, "idempotency_key"));
    if (!keyed && !(order->flags & OP_UNKEYED) &&
        json_object_set_new(request, "idempotency_key", json_sprintf("hub-%s", order->id)) < 0)
        return error_code(err, "unavailable", "out of memory");
    json_object_del(request, "channel");
    order->request = json_incref(request);
    order->request_id = json_incref(json_object_get(request, "id"));
    exchange_hold(call->exchange, on_waiter_gone, NULL, order);
    DL_APPEND(runner->orders, order);
    steal_pointer(&order);
    epoch_wake(runner);
    return 0;
}

/* A close that ran first would find nothing, and the open would then bring the thing to life. */
static bool awaits_its_open(const struct order *order)
{
    static const struct {
        const char *open, *close, *name;
    } pairs[] = {{"session.open", "session.close", "session"}, {"run.open", "run.close", "run"}};
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        if (!is_operation(order, pairs[i].close))
            continue;
        const json_t *name = json_object_get(order->request, pairs[i].name);
        for (const struct order *each = order->runner->orders; each != order; each = each->next)
            if (each->client == order->client && is_operation(each, pairs[i].open) &&
                json_equal(json_object_get(each->request, pairs[i].name), name))
                return true;
    }
    return false;
}

static bool is_due(const struct order *order, int64_t now_ms)
{
    int64_t patience = order->runner->member.hub->options.timers.redeliver;
    return !order->running && (!order->delivered_ms || now_ms - order->delivered_ms >= patience) &&
           !awaits_its_open(order);
}

bool queue_deliver(struct runner *runner, struct buffer *out)
{
    struct hub *hub = runner->member.hub;
    int64_t now_ms = clock_monotonic_ms();
    bool any = false;
    struct order *order, *next;
    DL_FOREACH_SAFE (runner->orders, order, next) {
        if (!is_due(order, now_ms) || out->length > PROTOCOL_BATCH)
            continue;
        /* An upload starts afresh, on the default channel of the new epoch. */
        struct error err;
        if ((order->flags & OP_UPLOADS) && !order->channel &&
            !(order->channel = channel_open(runner, order->client, "", &err))) {
            queue_fail(order, err.code, "%s", err.message);
            continue;
        }
        buffer_printf(out, "%s{\"id\":\"%s\",\"client\":\"%s@%s\",\"channel\":%lld,\"request\":",
                      any ? "," : "", order->id, order->client->member.name,
                      hub_store_id(hub->store),
                      (long long)(order->channel ? order->channel->number : 0));
        json_large_dump(out, order->request);
        buffer_puts(out, "}");
        hub->counters.redelivered += order->delivered_ms || order->admitted;
        /* A long request takes a while to arrive. */
        order->delivered_ms = now_ms + (int64_t)(order->size / PROTOCOL_BATCH) * 1000;
        any = true;
    }
    return any;
}

json_t *queue_admit(struct order *order)
{
    struct error err;
    if (roster_check_request(order->runner, order->client, order->request, &err) < 0) {
        if (order->admitted)
            queue_fail(order, "command_uncertain", "%s" MAY_HAVE_RUN, err.message);
        else
            queue_fail(order, "command_not_admitted", "%s", err.message);
        return NULL;
    }
    /* The exec's own reply comes only at its end, so this says when exec.stdin can follow. */
    if (!order->admitted && protocol_is_true(order->request, "stream")) {
        autojson json_t *event = json_pack("{s:s}", "event", PROTOCOL_STARTED);
        queue_address(event, order->request_id, order->runner, order->channel);
        events_add(order->client, event);
    }
    order->admitted = order->running = true;
    return roster_profiles(order->runner, order->client);
}

void queue_address(json_t *message, json_t *request_id, const struct runner *runner,
                   const struct channel *channel)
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

static void apply_effects(struct order *order, json_t *reply)
{
    bool ok = protocol_is_true(reply, "ok");
    struct hub *hub = order->runner->member.hub;
    hub->counters.succeeded += ok;
    hub->counters.failed += !ok;
    if (ok && order->client->member.revoked && is_operation(order, "session.list"))
        json_object_set_new(reply, "result", reduce_to_states(reply));
    if (ok && is_operation(order, "run.close"))
        artifact_drop_run(order);
    if (ok && is_operation(order, "session.close"))
        placement_forget_session(order);
    if (order->channel && is_operation(order, "lease.create"))
        lease_settle(order, ok);
}

void queue_complete(struct order *order, json_t *reply)
{
    apply_effects(order, reply);
    queue_address(reply, order->request_id, order->runner, order->channel);
    if (protocol_is_true(order->request, "stream")) {
        events_add(order->client, reply);
        if (order->waiter)
            events_announce_last(order->client, order->waiter);
    }
    if (order->waiter)
        exchange_respond_json(order->waiter, 200, json_incref(reply));
    else
        order->client->member.account.bytes -= order->size;
    DL_DELETE(order->runner->orders, order);
    if (order->runner->orders)
        epoch_wake(order->runner);
    artifact_cancel_upload(order);
    json_decref(order->request);
    json_decref(order->request_id);
    free(order);
}

void queue_fail(struct order *order, const char *code, const char *format, ...)
{
    char message[1024];
    va_list list;
    va_start(list, format);
    vsnprintf(message, sizeof message, format, list);
    va_end(list);
    autojson json_t *reply = protocol_failure(code, "%s", message);
    queue_complete(order, reply);
}

void queue_expire(struct runner *runner, int64_t now_ms)
{
    int64_t patience = runner->member.hub->options.timers.expire;
    struct order *order, *next;
    DL_FOREACH_SAFE (runner->orders, order, next)
        if (!order->admitted && now_ms - order->queued_ms >= patience)
            queue_fail(order, "command_expired", "runner %s did not start the command within %g s",
                       runner->member.name, (double)patience / 1000);
}

void queue_restart(struct runner *runner)
{
    const char *name = runner->member.name;
    struct order *order, *next;
    DL_FOREACH_SAFE (runner->orders, order, next) {
        order->running = false;
        order->delivered_ms = 0;
        if (!json_array_size(json_object_get(order->request, "credentials")))
            continue;
        if (order->admitted)
            queue_fail(order, "command_uncertain",
                       "runner %s reconnected during a command with credentials" MAY_HAVE_RUN,
                       name);
        else
            queue_fail(order, "command_not_admitted",
                       "runner %s reconnected, which ends references to credentials", name);
    }
}

void queue_abandon(struct runner *runner)
{
    struct error err;
    while (runner->orders && roster_check_runner(runner, &err) < 0) {
        if (runner->orders->admitted)
            queue_fail(runner->orders, "command_uncertain", "%s" MAY_HAVE_RUN, err.message);
        else
            queue_fail(runner->orders, err.code, "%s", err.message);
    }
}

void queue_withdraw(struct runner *runner, const struct client *client, bool all)
{
    struct order *order, *next;
    DL_FOREACH_SAFE (runner->orders, order, next) {
        if (order->client == client && !order->admitted)
            queue_fail(order, "command_not_admitted",
                       "the grant of client %s changed before the command started",
                       client->member.name);
        else if (order->client == client && all)
            queue_fail(order, "command_uncertain",
                       "the grant of client %s was narrowed after the command started",
                       client->member.name);
    }
}
