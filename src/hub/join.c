#include "hub/join.h"

#include <string.h>

#include "hub/members.h"

static bool has_joined(const struct hub_runner *runner)
{
    return json_get_bool(runner->member.grant, "joined");
}

static json_t *new_grant(const struct hub *hub)
{
    return json_pack("{s:O,s:b}", "profiles", hub->options.join.profiles, "joined", true);
}

/* hub_store_changed() sees only what other processes write. */
static int read_own_change(struct hub *hub, struct error *err)
{
    hub->members_stale = true;
    return members_refresh(hub, err);
}

int join_update_grants(struct hub *hub, struct error *err)
{
    if (!hub->options.join.token.hex[0])
        return 0;
    autojson json_t *grant = new_grant(hub);
    if (!grant)
        return error_system(err, ENOMEM, "cannot start the hub");
    HUB_EACH (struct hub_runner, runner, hub->runners)
        if (has_joined(runner) && !json_equal(runner->member.grant, grant) &&
            hub_store_set_grant(hub->store, runner->member.name, grant, err) < 0)
            return -EIO;
    return read_own_change(hub, err);
}

static unsigned count_joined(const struct hub *hub)
{
    unsigned count = 0;
    HUB_EACH (const struct hub_runner, runner, hub->runners)
        count += has_joined(runner) && !runner->member.revoked;
    return count;
}

static void accept_join(const struct hub_call *call)
{
    exchange_respond_json(call->exchange, 200, json_pack("{s:s}", "runner", call->id));
}

static void refuse_taken(const struct hub_call *call)
{
    exchange_refuse(call->exchange, 409, "name_taken", "the name %s is taken", call->id);
}

static void add_runner(const struct hub_call *call, const struct sha256_digest *token)
{
    autojson json_t *grant = new_grant(call->hub);
    const struct member_record record = {call->id, true, false, *token, grant};
    struct error err;
    int result = grant ? hub_store_add(call->hub->store, &record, &err)
                       : error_system(&err, ENOMEM, "cannot add runner %s", call->id);
    if (result == -EEXIST) {
        refuse_taken(call);
    } else if (result < 0 || read_own_change(call->hub, &err) < 0) {
        hub_refuse_failure(call->exchange, &err);
    } else {
        report("runner %s has joined", call->id);
        accept_join(call);
    }
}

void join_serve(const struct hub_call *call)
{
    const struct hub_join *join = &call->hub->options.join;
    autojson json_t *message = hub_parse_message(call);
    if (!message)
        return;
    const char *digest = protocol_text(message, "token_sha256");
    struct sha256_digest token;
    snprintf(token.hex, sizeof token.hex, "%s", digest);
    const struct hub_runner *known = members_find_runner(call->hub, call->id);
    if (!token_is_hex(digest, DIGEST_LENGTH) || token_matches(&token, &join->token))
        exchange_refuse(call->exchange, 400, "invalid_request",
                        "\"token_sha256\" must be the SHA-256 of a token of the runner's own");
    else if (known && known->member.revoked)
        exchange_refuse(call->exchange, 403, "runner_disabled", "runner %s was revoked", call->id);
    else if (known && token_matches(&token, &known->member.token))
        accept_join(call);
    else if (known || hub_store_reserves(call->id))
        refuse_taken(call);
    else if (!text_starts_with(call->id, join->prefix))
        exchange_refuse(call->exchange, 403, "op_forbidden",
                        "the name of a runner that joins must start with %s", join->prefix);
    else if (count_joined(call->hub) >= join->limit)
        exchange_refuse(call->exchange, 403, "limit_exceeded",
                        "as many runners have joined as --join-limit allows (%u)", join->limit);
    else
        add_runner(call, &token);
}
