/* The routes for monitoring. They give totals only, never a name. */
#include "hub/channel.h"
#include "hub/members.h"
#include "hub/routes.h"

struct metric_sample {
    const char *name;
    const char *help; /* NULL for a further sample of the metric before */
    const char *labels;
    uint64_t value;
};

struct hub_gauges {
    uint64_t online, draining, offline, revoked, queued, running, channels;
};

void metrics_serve_health(const struct hub_call *call)
{
    if (call->hub->members_stale)
        exchange_refuse(call->exchange, 503, "unavailable", "the hub cannot read its store");
    else
        exchange_respond(call->exchange, 200, "text/plain", &(struct buffer){"ok\n", 3});
}

static struct hub_gauges read_gauges(const struct hub *hub)
{
    struct hub_gauges gauges = {0};
    HUB_EACH (const struct hub_runner, runner, hub->runners) {
        *(runner->member.revoked        ? &gauges.revoked
          : members_is_draining(runner) ? &gauges.draining
          : runner->report              ? &gauges.online
                                        : &gauges.offline) += 1;
        for (const struct queued_command *command = runner->commands; command;
             command = command->next)
            *(command->admitted ? &gauges.running : &gauges.queued) += 1;
        for (const struct hub_channel *channel = runner->channels; channel; channel = channel->next)
            gauges.channels++;
    }
    return gauges;
}

void metrics_serve(const struct hub_call *call)
{
    const struct hub_counters *hub = &call->hub->counters;
    const struct http_counters *http = http_server_counters(call->hub->server);
    struct hub_gauges now = read_gauges(call->hub);
    const struct metric_sample samples[] = {
        {"runners", "Enrolled runners.", "{state=\"online\"}", now.online},
        {"runners", NULL, "{state=\"draining\"}", now.draining},
        {"runners", NULL, "{state=\"offline\"}", now.offline},
        {"runners", NULL, "{state=\"revoked\"}", now.revoked},
        {"commands", "Commands without a reply yet.", "{state=\"queued\"}", now.queued},
        {"commands", NULL, "{state=\"running\"}", now.running},
        {"channels", "Open channels.", "", now.channels},
        {"connections", "Open connections.", "", http->connections},
        {"replies_total", "Replies to clients' requests.", "{ok=\"true\"}", hub->succeeded},
        {"replies_total", NULL, "{ok=\"false\"}", hub->failed},
        {"redeliveries_total", "Commands sent to a runner again.", "", hub->redelivered},
        {"epochs_total", "Connections and reconnections of runners.", "", hub->epochs},
        {"events_total", "Events for clients.", "", hub->events},
        {"artifact_bytes_total", "Bytes of artifacts uploaded.", "", hub->artifact_bytes},
        {"bad_tokens_total", "Requests with a missing or wrong token.", "", hub->bad_tokens},
        {"timeouts_total", "Connections that were too slow.", "", http->timeouts},
        {"evictions_total", "Connections without a token, closed for room.", "", http->evictions},
        {"responses_total", "HTTP responses.", "{status=\"2xx\"}", http->responses[2]},
        {"responses_total", NULL, "{status=\"4xx\"}", http->responses[4]},
        {"responses_total", NULL, "{status=\"5xx\"}", http->responses[5]},
    };
    autobuffer struct buffer text = {0};
    for (const struct metric_sample *each = samples; each < samples + ARRAY_SIZE(samples); each++) {
        if (each->help)
            buffer_printf(&text, "# HELP sbxfs_hub_%s %s\n# TYPE sbxfs_hub_%s %s\n", each->name,
                          each->help, each->name,
                          text_ends_with(each->name, "_total") ? "counter" : "gauge");
        buffer_printf(&text, "sbxfs_hub_%s%s %llu\n", each->name, each->labels,
                      (unsigned long long)each->value);
    }
    exchange_respond(call->exchange, 200, "text/plain; version=0.0.4", &text);
}
