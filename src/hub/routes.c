#include "hub/routes.h"

#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "hub/artifact.h"
#include "hub/epoch.h"
#include "hub/events.h"
#include "hub/join.h"
#include "hub/members.h"
#include "ipc/framing.h"

#define RUNNER_PATH(last) PROTOCOL_RUNNER_PATH "{id}/" last

enum {
    JOIN_BODY = 1 << 10,
    SMALL_BODY = 64 << 10,
    BAD_TOKEN_WINDOW_MS = 60 * 1000,
};

const struct hub_route hub_routes[] = {
    {"GET", "/healthz", ROUTE_PUBLIC, 0, metrics_serve_health},
    {"GET", "/metrics", ROUTE_METRICS, 0, metrics_serve},
    {"GET", "/api/v1/runners", ROUTE_CLIENT, 0, requests_serve_runners},
    {"POST", "/api/v1/runners/{id}/requests", ROUTE_ANY_CLIENT, FRAMING_OWNER_LIMIT,
     requests_serve},
    {"GET", "/api/v1/events", ROUTE_CLIENT, 0, events_serve},
    {"GET", PROTOCOL_ARTIFACT_PATH "{id}", ROUTE_CLIENT, 0, artifact_serve_download},
    {"POST", RUNNER_PATH("join"), ROUTE_JOIN, JOIN_BODY, join_serve},
    {"POST", RUNNER_PATH("poll"), ROUTE_ANY_EPOCH, SMALL_BODY, epoch_serve_poll},
    {"POST", RUNNER_PATH("admit"), ROUTE_RUNNER, SMALL_BODY, reports_serve_admit},
    {"POST", RUNNER_PATH("result"), ROUTE_RUNNER, FRAMING_OWNER_LIMIT, reports_serve_result},
    {"POST", RUNNER_PATH("event"), ROUTE_RUNNER, PROTOCOL_EVENT_LIMIT, reports_serve_event},
    {"POST", RUNNER_PATH("tool"), ROUTE_RUNNER, PROTOCOL_EVENT_LIMIT, reports_serve_tool},
    {"POST", RUNNER_PATH("artifact"), ROUTE_RUNNER, PROTOCOL_CHUNK, artifact_serve_upload},
    {NULL},
};

static bool matches(const char *pattern, const char *path, char id[NAME_LIMIT + 1])
{
    size_t before = strcspn(pattern, "{");
    if (!pattern[before])
        return strcmp(pattern, path) == 0;
    if (strncmp(pattern, path, before) != 0)
        return false;
    size_t length = strcspn(path + before, "/");
    if (length > NAME_LIMIT ||
        strcmp(pattern + before + strlen("{id}"), path + before + length) != 0)
        return false;
    *(char *)mempcpy(id, path + before, length) = '\0';
    return text_is_name(id);
}

/* Each of these answers the exchange when it refuses. */
static const struct hub_route *find_route(struct hub_call *call)
{
    const struct http_head *head = exchange_head(call->exchange);
    const struct hub_route *route = hub_routes;
    while (route->method && !matches(route->path, head->path, call->id))
        route++;
    if (!route->method) {
        exchange_refuse(call->exchange, 404, "invalid_request",
                        "there is no such route; see sbxfs-protocol(7)");
        return NULL;
    }
    bool probes = (route->access == ROUTE_PUBLIC || route->access == ROUTE_METRICS) &&
                  strcmp(head->method, "HEAD") == 0;
    if (!probes && strcmp(route->method, head->method) != 0) {
        exchange_add_header(call->exchange, "Allow: %s", route->method);
        exchange_refuse(call->exchange, 405, "invalid_request", "this route takes %s",
                        route->method);
        return NULL;
    }
    return route;
}

static struct sha256_digest offered_token(const struct exchange *exchange)
{
    const char *value = http_head_get(exchange_head(exchange), "authorization");
    if (!value || strncasecmp(value, "Bearer ", 7) != 0)
        return (struct sha256_digest){""};
    return token_digest(value + 7 + strspn(value + 7, " "));
}

/* A right token is served whatever else its address has sent: many parties can share one. */
static bool refuse_token(const struct hub_call *call, int status)
{
    struct hub *hub = call->hub;
    const struct http_peer *peer = exchange_peer(call->exchange);
    struct bad_token_count *count = &hub->bad_token_counts[hash_keyed(0, peer, sizeof *peer) %
                                                           ARRAY_SIZE(hub->bad_token_counts)];
    int64_t now_ms = clock_monotonic_ms();
    if (!count->bad_tokens || now_ms - count->since_ms >= BAD_TOKEN_WINDOW_MS)
        *count = (struct bad_token_count){now_ms, 0};
    hub->counters.bad_tokens++;
    if (count->bad_tokens >= HUB_BAD_TOKENS) {
        exchange_add_header(call->exchange, "Retry-After: %d", BAD_TOKEN_WINDOW_MS / 1000);
        exchange_refuse(call->exchange, 429, "limit_exceeded",
                        "the token is wrong, as were %d others from this address within a minute",
                        HUB_BAD_TOKENS);
        return false;
    }
    count->bad_tokens++;
    exchange_add_header(call->exchange, "WWW-Authenticate: Bearer");
    exchange_refuse(call->exchange, status, "token_invalid",
                    "the bearer token is missing or wrong");
    return false;
}

static bool authenticate_scraper(const struct hub_call *call)
{
    const struct sha256_digest *wanted = &call->hub->options.metrics_token;
    struct sha256_digest offered = offered_token(call->exchange);
    return !wanted->hex[0] || token_matches(&offered, wanted) || refuse_token(call, 401);
}

static bool authenticate_client(struct hub_call *call, const struct hub_route *route)
{
    struct sha256_digest offered = offered_token(call->exchange);
    call->client = exchange_is_local(call->exchange)
                       ? members_find_client(call->hub, HUB_OWNER)
                       : members_find_client_by_token(call->hub, &offered);
    if (!call->client)
        return refuse_token(call, 401);
    if (call->client->member.revoked && route->access != ROUTE_ANY_CLIENT) {
        exchange_refuse(call->exchange, 403, "op_forbidden", "client %s was revoked",
                        call->client->member.name);
        return false;
    }
    return true;
}

static bool authenticate_runner(struct hub_call *call, const struct hub_route *route)
{
    static const struct sha256_digest nobody;
    if (http_head_get(exchange_head(call->exchange), "origin")) {
        exchange_refuse(call->exchange, 403, "op_forbidden", "a browser cannot be a runner");
        return false;
    }
    struct sha256_digest offered = offered_token(call->exchange);
    if (route->access == ROUTE_JOIN)
        return token_matches(&offered, &call->hub->options.join.token) || refuse_token(call, 403);
    call->runner = members_find_runner(call->hub, call->id);
    if (!token_matches(&offered, call->runner ? &call->runner->member.token : &nobody) ||
        !call->runner)
        return refuse_token(call, 403);
    if (call->runner->member.revoked) {
        exchange_refuse(call->exchange, 403, "runner_disabled", "runner %s was revoked", call->id);
        return false;
    }
    return route->access == ROUTE_ANY_EPOCH || epoch_check(call, false);
}

/* Done for the head, and again after the body: a grant or an epoch may have ended in between. */
static const struct hub_route *authorize(struct hub_call *call)
{
    const struct hub_route *route = find_route(call);
    if (!route || route->access == ROUTE_PUBLIC)
        return route;
    if (route->access == ROUTE_METRICS)
        return authenticate_scraper(call) ? route : NULL;
    struct error err;
    if (members_refresh(call->hub, &err) < 0) {
        hub_refuse_failure(call->exchange, &err);
        return NULL;
    }
    bool for_clients = route->access == ROUTE_CLIENT || route->access == ROUTE_ANY_CLIENT;
    return (for_clients ? authenticate_client : authenticate_runner)(call, route) ? route : NULL;
}

void routes_on_head(void *context, struct exchange *exchange)
{
    struct hub_call call = {.hub = context, .exchange = exchange};
    const struct hub_route *route = authorize(&call);
    if (!route)
        return;
    struct hub_member *member = call.client   ? &call.client->member
                                : call.runner ? &call.runner->member
                                              : NULL;
    size_t limit = member && member->revoked ? SMALL_BODY : route->body_limit;
    exchange_accept(exchange, member ? &member->account : NULL, limit);
}

void routes_on_body(void *context, struct exchange *exchange, const char *body, size_t length)
{
    struct hub_call call = {.hub = context, .exchange = exchange, .body = body, .length = length};
    const struct hub_route *route = authorize(&call);
    if (route)
        route->serve(&call);
}
