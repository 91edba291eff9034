#include "hub/placement.h"

#include <string.h>

#include "hub/members.h"
#include "hub/queue.h"

/* A request with a known idempotency key, reuse key or session must reach the same runner. */
static const char *const sticky_fields[] = {"idempotency_key", "reuse_key", "session"};

static bool placement_of(const struct hub_call *call, const json_t *request, const char *field,
                         struct placement *placement)
{
    const char *key = protocol_text(request, field);
    if (*key)
        *placement = (struct placement){call->client->member.name, field, token_digest(key)};
    return *key;
}

static struct hub_runner *granted_runner(const struct hub_call *call, const char *name,
                                         struct error *err)
{
    struct hub_runner *runner = members_find_runner(call->hub, name);
    if (runner && members_has_grant(&call->client->member, "runners", name))
        return runner;
    error_code(err, "runner_missing", "client %s has no runner %s", call->client->member.name,
               name);
    return NULL;
}

static bool is_less_busy(const struct hub_runner *a, const struct hub_runner *b)
{
    size_t load_a = queue_length(a), load_b = queue_length(b);
    return load_a != load_b ? load_a < load_b : a->chosen < b->chosen;
}

static int check_candidate(const struct hub_call *call, const struct hub_runner *runner,
                           const json_t *request, struct error *err)
{
    if (members_check_request(runner, call->client, request, err) < 0)
        return -EINVAL;
    autojson json_t *profiles = members_allowed_profiles(runner, call->client);
    if (json_array_size(profiles) == 0)
        return error_code(err, "profile_forbidden", "client %s has no profile on runner %s",
                          call->client->member.name, runner->member.name);
    return 0;
}

/* When no runner will do, the one that came closest gives the reason. */
static int refusal_rank(const struct hub_call *call, const struct hub_runner *runner,
                        const json_t *request)
{
    const char *profile = protocol_text(request, "profile");
    if (runner->member.revoked)
        return 1;
    if (*profile && !(members_has_grant(&runner->member, "profiles", profile) &&
                      members_has_grant(&call->client->member, "profiles", profile)))
        return runner->report ? 3 : 2;
    return runner->report ? 5 : 4;
}

static struct hub_runner *least_busy(const struct hub_call *call, const json_t *request,
                                     struct error *err)
{
    struct hub_runner *best = NULL;
    int closest = 0;
    error_code(err, "runner_missing", "client %s has no runner", call->client->member.name);
    HUB_EACH (struct hub_runner, runner, call->hub->runners) {
        struct error cause;
        if (!members_has_grant(&call->client->member, "runners", runner->member.name))
            continue;
        if (check_candidate(call, runner, request, &cause) == 0) {
            best = !best || is_less_busy(runner, best) ? runner : best;
        } else if (refusal_rank(call, runner, request) > closest) {
            closest = refusal_rank(call, runner, request);
            *err = cause;
        }
    }
    return best;
}

struct hub_runner *placement_choose(const struct hub_call *call, const json_t *request,
                                    struct error *err)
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

int placement_record(const struct hub_call *call, const json_t *request, struct hub_runner *runner,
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

void placement_forget_session(const struct queued_command *command)
{
    const struct placement placement = {command->client->member.name, "session",
                                        token_digest(protocol_text(command->request, "session"))};
    const struct hub_member *runner = &command->runner->member;
    struct error err;
    if (hub_store_unplace(runner->hub->store, &placement, runner->name, &err) < 0)
        report("%s", err.message);
}
