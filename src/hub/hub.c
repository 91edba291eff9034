#include "hub/hub.h"

#include <sys/param.h>

#include "base/clock.h"
#include "http/loop.h"
#include "hub/artifact.h"
#include "hub/epoch.h"
#include "hub/events.h"
#include "hub/join.h"
#include "hub/members.h"
#include "hub/placement.h"
#include "hub/routes.h"

enum {
    TICK_MS = 250,
    CLEAN_UP_MS = 3600 * 1000,
};

json_t *hub_parse_message(const struct hub_call *call)
{
    json_t *message = protocol_parse(call->body, call->length);
    if (!message)
        exchange_refuse(call->exchange, 400, "invalid_request", "the body must be a JSON object");
    return message;
}

void hub_refuse_failure(struct exchange *exchange, const struct error *err)
{
    report("%s", err->message);
    exchange_refuse(exchange, 503, "unavailable", "the hub has failed; its log says why");
}

int hub_limit_error(struct error *err, const struct hub_runner *runner, int limit, const char *what)
{
    error_fill(err, limit, "limit_exceeded", "runner %s has %d %s, which is the limit",
               runner->member.name, limit, what);
    return -EINVAL;
}

static void on_tick(int fd UNUSED, short what UNUSED, void *context)
{
    struct hub *hub = context;
    bool was_stale = hub->members_stale;
    struct error err;
    if (members_refresh(hub, &err) < 0 && !was_stale)
        report("%s", err.message);
    int64_t now_ms = clock_monotonic_ms();
    HUB_EACH (struct hub_runner, runner, hub->runners)
        epoch_tick(runner, now_ms);
    HUB_EACH (struct hub_client, client, hub->clients)
        events_tick(client, now_ms);
    if (!hub->cleaned_ms || now_ms - hub->cleaned_ms >= CLEAN_UP_MS) {
        hub->cleaned_ms = now_ms;
        int64_t before_ms = clock_wall_ms() - (int64_t)ARTIFACT_DAYS * 24 * 3600 * 1000;
        if (placement_drop_old(hub, before_ms, &err) < 0 ||
            artifact_drop_old(hub, before_ms, &err) < 0)
            report("%s", err.message);
    }
}

static int start(struct hub *hub, struct event_base *base, const char *dir, struct error *err)
{
    const struct hub_timers *timers = &hub->options.timers;
    hub->store = hub_store_open(dir, err);
    if (!hub->store || artifact_open_directory(hub, dir, err) < 0 ||
        members_refresh(hub, err) < 0 || join_update_grants(hub, err) < 0 ||
        token_random(hub->boot, sizeof hub->boot - 1, err) < 0)
        return -EIO;
    hub->server = http_server_new(base, &(struct http_settings){.tls = hub->options.tls,
                                                                .head_ms = timers->head,
                                                                .idle_ms = timers->idle,
                                                                .context = hub,
                                                                .head = routes_on_head,
                                                                .body = routes_on_body});
    hub->tick = event_new(base, -1, EV_PERSIST, on_tick, hub);
    if (!hub->server || !hub->tick)
        return error_system(err, ENOMEM, "cannot start the hub");
    loop_arm(hub->tick, MIN(TICK_MS, MIN(timers->poll, timers->redeliver) / 4 + 1));
    return 0;
}

struct hub *hub_new(struct event_base *base, const char *dir, const struct hub_options *options,
                    struct error *err)
{
    struct hub *hub = calloc(1, sizeof *hub);
    if (!hub) {
        error_system(err, ENOMEM, "cannot start the hub");
        return NULL;
    }
    hub->options = *options;
    hub->artifacts = -1;
    if (start(hub, base, dir, err) == 0)
        return hub;
    hub_free(hub);
    return NULL;
}

void hub_free(struct hub *hub)
{
    if (!hub)
        return;
    http_server_free(hub->server);
    members_free(hub);
    loop_drop(&hub->tick);
    close_fd(&hub->artifacts);
    hub_store_close(hub->store);
    free(hub);
}
