/* What a client asks of the hub. */
#include <string.h>

#include "hub/artifact.h"
#include "hub/channel.h"
#include "hub/members.h"
#include "hub/placement.h"
#include "hub/routes.h"
#include "ipc/framing.h"

struct incoming_request {
    const struct hub_call *call;
    json_t *request;
    struct hub_runner *runner;
    json_t *result; /* if the hub has answered it itself */
};

/* The fields that the hub reads. The sidecar checks the others. */
static int check_fields(const json_t *request, struct error *err)
{
    static const char *const names[] = {"id", "channel", "lease", "run"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (json_object_get(request, names[i]) && !text_is_name(protocol_text(request, names[i])))
            return error_code(err, "invalid_request", "\"%s\" must be " NAME_RULE, names[i]);
    if (json_object_get(request, "idempotency_key") && !*protocol_text(request, "idempotency_key"))
        return error_code(err, "invalid_request", "\"idempotency_key\" must be a string");
    if (!*protocol_text(request, "op"))
        return error_code(err, "invalid_request", "the request needs \"op\"");
    return 0;
}

static int check_operation(const struct hub_client *client, json_t *request, struct error *err)
{
    const char *name = protocol_text(request, "op");
    const struct remote_operation *operation = protocol_operation(name);
    if (!operation)
        return error_code(err, "op_forbidden", "a hub's client has no operation \"%.64s\"", name);
    if (client->member.revoked && !(operation->flags & OP_STOPS))
        return error_code(
            err, "op_forbidden",
            "client %s was revoked: it can only list, interrupt and close what it has",
            client->member.name);
    if (client->member.revoked && strcmp(name, "status") == 0 &&
        json_object_set_new(request, "op", json_string("session.list")) < 0)
        return error_code(err, "unavailable", "out of memory");
    return 0;
}

static int check_no_other_field(json_t *request, struct error *err)
{
    const char *key;
    json_t *value;
    json_object_foreach (request, key, value)
        if (!text_has_word("id op idempotency_key channel", key))
            return error_code(err, "invalid_request", "unknown field \"%.64s\"", key);
    return 0;
}

static int require(const json_t *request, const char *field, struct error *err)
{
    if (json_object_get(request, field))
        return 0;
    return error_code(err, "invalid_request", "%s needs \"%s\"", protocol_text(request, "op"),
                      field);
}

/* The channel that the request names, or the default one if it needs any. */
static int choose_channel(const struct incoming_request *incoming, struct hub_channel **channel,
                          struct error *err)
{
    const char *name = protocol_text(incoming->request, "channel");
    if (*name) {
        *channel = channel_find(incoming->runner, incoming->call->client, name);
        return *channel ? 0 : error_code(err, "channel_closed", "channel %s is not open", name);
    }
    if (!(protocol_flags(incoming->request) & (OP_CHANNEL | OP_UPLOADS)))
        return 0;
    *channel = channel_open(incoming->runner, incoming->call->client, "", err);
    return *channel ? 0 : -EINVAL;
}

static int forward(struct incoming_request *incoming, struct error *err)
{
    json_t *request = incoming->request;
    struct hub_runner *runner = incoming->runner;
    bool creates_lease = strcmp(protocol_text(request, "op"), "lease.create") == 0;
    struct hub_channel *channel = NULL;
    if ((creates_lease && require(request, "lease", err) < 0) ||
        members_check_new_request(runner, incoming->call->client, request, err) < 0 ||
        queue_check_room(runner, err) < 0 || choose_channel(incoming, &channel, err) < 0 ||
        (creates_lease && channel_add_lease(channel, request, err) < 0) ||
        placement_record(incoming->call, request, runner, err) < 0)
        return -EINVAL;
    return queue_add(incoming->call, runner, channel, request, err);
}

static int open_channel(struct incoming_request *incoming, struct error *err)
{
    const char *name = protocol_text(incoming->request, "channel");
    if (check_no_other_field(incoming->request, err) < 0 ||
        require(incoming->request, "channel", err) < 0 ||
        members_check_new_request(incoming->runner, incoming->call->client, incoming->request,
                                  err) < 0 ||
        !channel_open(incoming->runner, incoming->call->client, name, err))
        return -EINVAL;
    incoming->result = json_pack("{s:s}", "channel", name);
    return 1;
}

static int close_channel(struct incoming_request *incoming, struct error *err)
{
    if (check_no_other_field(incoming->request, err) < 0)
        return -EINVAL;
    channel_close_by_name(incoming->runner, incoming->call->client,
                          protocol_text(incoming->request, "channel"));
    incoming->result = json_object();
    return 1;
}

/* From here on the hub passes on no call of the lease, whatever becomes of the command. */
static int revoke_lease(struct incoming_request *incoming, struct error *err)
{
    if (require(incoming->request, "lease", err) < 0)
        return -EINVAL;
    struct hub_channel *channel = channel_revoke_lease(incoming->runner, incoming->call->client,
                                                       protocol_text(incoming->request, "lease"));
    if (channel)
        return queue_add(incoming->call, incoming->runner, channel, incoming->request, err);
    incoming->result = json_object();
    return 1;
}

/* Returns 0 if the request was queued, 1 with a result, or a failure. */
static int dispatch(struct incoming_request *incoming, struct error *err)
{
    static const struct {
        const char *name;
        int (*take)(struct incoming_request *, struct error *);
    } special[] = {
        {"channel.open", open_channel},
        {"channel.close", close_channel},
        {"lease.revoke", revoke_lease},
    };
    if (check_fields(incoming->request, err) < 0 ||
        check_operation(incoming->call->client, incoming->request, err) < 0)
        return -EINVAL;
    incoming->runner = placement_choose(incoming->call, incoming->request, err);
    if (!incoming->runner)
        return -EINVAL;
    for (size_t i = 0; i < ARRAY_SIZE(special); i++)
        if (strcmp(protocol_text(incoming->request, "op"), special[i].name) == 0)
            return special[i].take(incoming, err);
    return forward(incoming, err);
}

static json_t *failure_of(const struct error *err)
{
    json_t *reply = protocol_failure(err->code[0] ? err->code : "unavailable", "%s", err->message);
    if (strcmp(err->code, "limit_exceeded") == 0)
        json_object_set_new(json_object_get(reply, "error"), "details",
                            json_pack("{s:i,s:i,s:i}", "limit", err->number, "actual",
                                      err->number + 1, "remaining", 0));
    return reply;
}

void requests_serve(const struct hub_call *call)
{
    struct error err;
    autojson json_t *request = framing_parse(call->body, call->length, FRAMING_OWNER_LIMIT, &err);
    if (!request) {
        exchange_refuse(call->exchange, 400, err.code, "%s", err.message);
        return;
    }
    struct incoming_request incoming = {.call = call, .request = request};
    int result = dispatch(&incoming, &err);
    if (result == 0)
        return;
    call->hub->counters.succeeded += result > 0;
    call->hub->counters.failed += result < 0;
    json_t *reply = result > 0 ? json_pack("{s:b,s:o}", "ok", true, "result", incoming.result)
                               : failure_of(&err);
    artifact_drop_closed_run(call->client, call->id, request, reply);
    if (json_is_string(json_object_get(request, "id")))
        json_object_set(reply, "id", json_object_get(request, "id"));
    if (incoming.runner)
        json_object_set_new(reply, "runner", json_string(incoming.runner->member.name));
    exchange_respond_json(call->exchange, 200, reply);
}

void requests_serve_runners(const struct hub_call *call)
{
    json_t *items = json_array();
    HUB_EACH (struct hub_runner, runner, call->hub->runners) {
        if (!members_has_grant(&call->client->member, "runners", runner->member.name))
            continue;
        json_array_append_new(items,
                              json_pack("{s:s,s:s,s:o,s:o,s:i}", "runner", runner->member.name,
                                        "state", members_runner_state(runner), "profiles",
                                        members_allowed_profiles(runner, call->client), "features",
                                        protocol_features_on(runner->report), "commands",
                                        (int)queue_length(runner)));
    }
    exchange_respond_json(call->exchange, 200, json_pack("{s:o}", "items", items));
}
