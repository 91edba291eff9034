#include "hub/placement.h"

#include <string.h>

#include "hub/queue.h"
#include "hub/roster.h"

/* A retry must find its journal, a reuse key its box, and a session's name the session. */
static const char *const sticky_fields[] = {"idempotency_key", "reuse_key", "session"};

static bool placement_of(const struct call *call, const json_t *request, const char *field,
                         struct placement *placement)
{
    const char *key = protocol_text(request, field);
    if (*key)
        *placement = (struct placement){call->client->member.name, field, token_digest(key)};
    return *key;
}

static struct runner *granted_runner(const struct call *call, const char *name, struct error *err)
{
    struct runner *runner = roster_runner(call->hub, name);
    if (runner && roster_grants(&call->client->member, "runners", name))
        return runner;
    error_code(err, "runner_missing", "client %s has no runner %s", call->client->member.name,
               name);
    return NULL;
}

static bool is_less_busy(const struct runner *a, const struct runner *b)
{
    size_t load_a = queue_length(a), load_b = queue_length(b);
    return load_a != load_b ? load_a < load_b : a->chosen < b->chosen;
}

static int check_candidate(const struct call *call, const struct runner *runner,
                           const json_t *request, struct error *err)
{
    if (roster_check_request(runner, call->client, request, err) < 0)
        return -EINVAL;
    autojson json_t *profiles = roster_profiles(runner, call->client);
    if (json_array_size(profiles) == 0)
        return error_code(err, "profile_forbidden", "client %s has no profile on runner %s",
                          call->client->member.name, runner->member.name);
    return 0;
}

/* When no runner will do, the one that came closest gives the reason. */
static int closeness(const struct call *call, const struct runner *runner, const json_t *request)
{
    const char *profile = protocol_text(request, "profile");
    if (runner->member.revoked)
        return 1;
    if (*profile && !(roster_grants(&runner->member, "profiles", profile) &&
                      roster_grants(&call->client->member, "profiles", profile)))
        return runner->report ? 3 : 2;
    return runner->report ? 5 : 4;
}

static struct runner *least_busy(const struct call *call, const json_t *request, struct error *err)
{
    struct runner *best = NULL;
    int closest = 0;
    error_code(err, "runner_missing", "client %s has no runner", call->client->member.name);
    HUB_EACH (struct runner, runner, call->hub->runners) {
        struct error cause;
        if (!roster_grants(&call->client->member, "runners", runner->member.name))
            continue;
        if (check_candidate(call, runner, request, &cause) == 0) {
            best = !best || is_less_busy(runner, best) ? runner : best;
        } else if (closeness(call, runner, request) > closest) {
            closest = closeness(call, runner, request);
            *err = cause;
        }
    }
    return best;
}

struct runner *placement_choose(const struct call *call, const json_t *request, struct error *err)
{
    if (strcmp(call->id, HUB_ANY) != 0)
        return granted_runner(call, call->id, err);
    if (!(protocol_flags(request) & OP_ANYWHERE)) {
        error_code(err, "invalid_request",
                   "only session.open and box.acquire can go to any runner; "
                   "name the runner that their reply gave");
        return NULL;
    }
    for (size_t i = 0; i < ARRAY_SIZE(sticky_fields); i++) {
        struct placement placement;
        char name[NAME_LIMIT + 1];
        if (!placement_of(call, request, sticky_fields[i], &placement))
            continue;
        int found = hub_store_find_placement(call->hub->store, &placement, name, err);
        if (found)
            return found > 0 ? granted_runner(call, name, err) : NULL;
    }
    return least_busy(call, request, err);
}

int placement_record(const struct call *call, const json_t *request, struct runner *runner,
                     struct error *err)
{
    if (!(protocol_flags(request) & OP_ANYWHERE))
        return 0;
    runner->chosen = ++call->hub->sequence;
    for (size_t i = 0; i < ARRAY_SIZE(sticky_fields); i++) {
        struct placement placement;
        if (placement_of(call, request, sticky_fields[i], &placement) &&
            hub_store_place(call->hub->store, &placement, runner->member.name, err) < 0)
            return -EIO;
    }
    return 0;
}

void placement_forget_session(const struct order *order)
{
    const struct placement placement = {order->client->member.name, "session",
                                        token_digest(protocol_text(order->request, "session"))};
    const struct member *runner = &order->runner->member;
    struct error err;
    if (hub_store_unplace(runner->hub->store, &placement, runner->name, &err) < 0)
        report("%s", err.message);
}
