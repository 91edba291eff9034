#include "hub/placement.h"

#include <string.h>

#include "base/clock.h"
#include "hub/members.h"

/* A request with a known idempotency key, reuse key or session must reach the same runner. */
static const char *const sticky_fields[] = {"idempotency_key", "reuse_key", "session"};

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
    if (members_check_new_request(runner, call->client, request, err) < 0)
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
        const char *key = protocol_text(request, sticky_fields[i]);
        if (!*key)
            continue;
        const struct sha256_digest digest = token_digest(key);
        autorows sqlite3_stmt *rows = store_query(
            call->hub->store->db, err,
            "SELECT runner FROM placements WHERE client = ? AND kind = ? AND key_sha256 = ?", "ttt",
            call->client->member.name, sticky_fields[i], digest.hex);
        int found = store_next(rows, err);
        if (found)
            return found > 0 ? granted_runner(call, store_text(rows, 0), err) : NULL;
    }
    return least_busy(call, request, err);
}

/* Returns 0 if the key has an earlier placement, which stands; else 1 or a failure. */
static int record_key(const struct hub_call *call, const char *kind, const char *key,
                      const struct hub_runner *runner, struct error *err)
{
    if (!*key)
        return 1;
    return store_run(call->hub->store->db, err,
                     "INSERT OR IGNORE INTO placements VALUES (?, ?, ?, ?, ?)", "tttti",
                     call->client->member.name, kind, token_digest(key).hex, runner->member.name,
                     clock_wall_ms());
}

int placement_record(const struct hub_call *call, const json_t *request, struct hub_runner *runner,
                     struct error *err)
{
    if (strcmp(protocol_text(request, "op"), "session.fork") == 0)
        return record_key(call, "session", protocol_text(request, "to"), runner, err);
    if (!(protocol_flags(request) & OP_ANYWHERE))
        return 0;
    bool is_new = true;
    for (size_t i = 0; i < ARRAY_SIZE(sticky_fields); i++) {
        const char *kind = sticky_fields[i];
        int result = record_key(call, kind, protocol_text(request, kind), runner, err);
        if (result < 0)
            return result;
        is_new &= result > 0;
    }
    /* Otherwise a box that is acquired often would keep new ones away from its runner. */
    if (is_new)
        runner->chosen = ++call->hub->sequence;
    return 0;
}

void placement_forget_session(const struct queued_command *command)
{
    const struct sha256_digest digest = token_digest(protocol_text(command->request, "session"));
    const struct hub_member *runner = &command->runner->member;
    struct error err;
    if (store_run(runner->hub->store->db, &err,
                  "DELETE FROM placements WHERE client = ? AND kind = 'session'"
                  " AND key_sha256 = ? AND runner = ?",
                  "ttt", command->client->member.name, digest.hex, runner->name) < 0)
        report("%s", err.message);
}

int placement_drop_old(struct hub *hub, int64_t before_ms, struct error *err)
{
    return store_run(hub->store->db, err,
                     "DELETE FROM placements WHERE kind = 'idempotency_key' AND created_ms < ?",
                     "i", before_ms);
}
