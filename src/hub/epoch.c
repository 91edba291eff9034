#include "hub/epoch.h"

#include <string.h>

#include "base/clock.h"
#include "hub/channel.h"

static void refuse_old_epoch(const struct hub_call *call, bool replaced)
{
    const struct hub_runner *runner = call->runner;
    json_t *reply = replaced ? protocol_failure("instance_replaced",
                                                "another process has connected as runner %s",
                                                runner->member.name)
                             : protocol_failure("epoch_stale", "this epoch is over");
    json_object_set_new(json_object_get(reply, "error"), "details",
                        json_pack("{s:I}", "epoch", (json_int_t)runner->epoch));
    exchange_respond_json(call->exchange, 409, reply);
}

bool epoch_check(const struct hub_call *call, bool greets)
{
    const struct http_head *head = exchange_head(call->exchange);
    struct hub_runner *runner = call->runner;
    const char *instance = http_head_get(head, "x-runner-instance");
    uint64_t version, epoch;
    if (!http_parse_number(http_head_get(head, "x-runner-protocol"), &version) ||
        version != PROTOCOL_VERSION) {
        runner->outdated = true;
        exchange_refuse(call->exchange, 426, "runner_upgrade_required",
                        "this hub speaks version %d of the runner protocol", PROTOCOL_VERSION);
        return false;
    }
    if (!instance || !text_is_name(instance) ||
        !http_parse_number(http_head_get(head, "x-runner-epoch"), &epoch)) {
        exchange_refuse(call->exchange, 400, "invalid_request",
                        "x-runner-instance must be a name, and x-runner-epoch a number");
        return false;
    }
    bool same = strcmp(instance, runner->instance) == 0;
    if ((int64_t)epoch != runner->epoch || !(greets || (same && runner->report))) {
        refuse_old_epoch(call, !same && runner->instance[0]);
        return false;
    }
    runner->heard_ms = clock_monotonic_ms();
    return true;
}

/* Answers the held poll if there is news, or `anyway`. */
static void answer_poll(struct hub_runner *runner, bool anyway)
{
    if (!runner->poll)
        return;
    autobuffer struct buffer text = {0};
    buffer_puts(&text, "{\"commands\":[");
    bool delivers = queue_deliver(runner, &text);
    if (!delivers && !anyway && runner->channels_seen == runner->channels_version)
        return;
    buffer_puts(&text, "],\"channels\":[");
    for (const struct hub_channel *channel = runner->channels; channel; channel = channel->next)
        buffer_printf(&text, "%lld%s", (long long)channel->number, channel->next ? "," : "");
    buffer_printf(&text, "],\"version\":%lld,\"epoch\":%lld}\n",
                  (long long)runner->channels_version, (long long)runner->epoch);
    exchange_respond(steal_pointer(&runner->poll), 200, "application/json", &text);
}

void epoch_wake(struct hub_runner *runner)
{
    if (runner->poll)
        exchange_wake(runner->poll);
}

static void on_poll_woken(void *context)
{
    answer_poll(context, false);
}

static void on_poll_gone(void *context)
{
    struct hub_runner *runner = context;
    runner->poll = NULL;
}

static void end_poll(struct hub_runner *runner)
{
    if (runner->poll)
        exchange_refuse(steal_pointer(&runner->poll), 409, "epoch_stale", "this epoch is over");
}

void epoch_go_offline(struct hub_runner *runner)
{
    end_poll(runner);
    json_decref(steal_pointer(&runner->report));
    queue_abandon(runner);
    channel_close_all(runner, NULL, "the runner went offline");
}

bool epoch_set_report(struct hub_runner *runner, json_t *report)
{
    if (!json_is_object(json_object_get(report, "features")) ||
        !json_is_array(json_object_get(report, "profiles")))
        return false;
    json_decref(runner->report);
    runner->report = json_incref(report);
    return true;
}

static void greet(const struct hub_call *call, json_t *report)
{
    struct hub_runner *runner = call->runner;
    const struct hub_timers *timers = &call->hub->options.timers;
    const char *instance = http_head_get(exchange_head(call->exchange), "x-runner-instance");
    struct error err;
    if (!epoch_set_report(runner, report)) {
        exchange_refuse(call->exchange, 400, "invalid_request",
                        "\"hello\" needs \"features\" and \"profiles\"");
        return;
    }
    if (store_run(call->hub->store->db, &err,
                  "UPDATE members SET instance = ?, epoch = ? WHERE name = ?", "tit", instance,
                  runner->epoch + 1, runner->member.name) < 0) {
        epoch_go_offline(runner);
        hub_refuse_failure(call->exchange, &err);
        return;
    }
    snprintf(runner->instance, sizeof runner->instance, "%s", instance);
    runner->epoch++;
    runner->outdated = false;
    runner->channels_version = 0;
    call->hub->counters.epochs++;
    end_poll(runner);
    queue_restart(runner);
    channel_close_all(runner, NULL, "the runner reconnected");
    exchange_respond_json(call->exchange, 200,
                          json_pack("{s:I,s:I,s:I}", "epoch", (json_int_t)runner->epoch, "poll_ms",
                                    (json_int_t)timers->poll, "offline_ms",
                                    (json_int_t)timers->offline));
}

void epoch_serve_poll(const struct hub_call *call)
{
    struct hub_runner *runner = call->runner;
    autojson json_t *message = hub_parse_message(call);
    json_t *report = json_object_get(message, "hello");
    if (!message || !epoch_check(call, report))
        return;
    if (report) {
        greet(call, report);
    } else if (json_get_bool(message, "goodbye")) {
        epoch_go_offline(runner);
        exchange_respond_json(call->exchange, 200, json_object());
    } else {
        answer_poll(runner, true);
        runner->poll = call->exchange;
        runner->poll_ms = runner->heard_ms;
        runner->channels_seen = json_get_integer(message, "version");
        exchange_hold(call->exchange, on_poll_gone, on_poll_woken, runner);
        answer_poll(runner, false);
    }
}

void epoch_tick(struct hub_runner *runner, int64_t now_ms)
{
    const struct hub_timers *timers = &runner->member.hub->options.timers;
    if (!runner->report)
        return;
    if (!runner->poll && now_ms - runner->heard_ms >= timers->offline) {
        epoch_go_offline(runner);
        return;
    }
    queue_expire(runner, now_ms);
    bool held_enough = now_ms - runner->poll_ms >= timers->poll;
    if (held_enough || runner->commands)
        answer_poll(runner, held_enough);
    for (struct hub_channel *channel = runner->channels; channel; channel = channel->next)
        if (now_ms - channel->paused_ms >= timers->poll)
            channel_resume(channel);
}
