/* checkpoint.*, and the last step of `sbxfs fork`. */
#include <string.h>

#include "draft/checkpoint/history.h"
#include "ipc/layout.h"
#include "sidecar/checkpoint/saving.h"

static struct session *find_draft(const struct request *request, struct error *err)
{
    struct session *session = session_for(request->caller, request_string(request, "session"), err);
    if (!session || session->draft)
        return session;
    error_code(err, "invalid_request",
               "session %s has no draft, and so no checkpoints; start one with sbxfs run --draft",
               session->name);
    return NULL;
}

static int handle_create(struct request *request, struct error *err)
{
    struct session *session = find_draft(request, err);
    if (!session)
        return -EINVAL;
    return request_charge(request, session, err) ?: session_ensure_registered(session, err) ?: saving_for_request(session, request, err);
}

static int handle_list(struct request *request, struct error *err)
{
    struct session *session = find_draft(request, err);
    if (!session)
        return -EINVAL;
    json_t *items = history_list(sidecar.workspace.dir, session->id, err);
    if (!items)
        return request->caller->kind == CALLER_OWNER
                   ? -EIO
                   : error_set(err, EIO, "the list of checkpoints cannot be read");
    request_reply(request, json_pack("{ss so}", "session", session->name, "items", items));
    return 0;
}

static int handle_fork(struct request *request, struct error *err)
{
    const struct session *model = find_draft(request, err);
    const struct policy_profile *profile = model ? session_profile(model, err) : NULL;
    if (!profile)
        return -EINVAL;
    if ((uint64_t)request_integer(request, "model", 0) != model->id)
        return error_code(err, "session_not_found", "session %s was closed", model->name);
    const char *name = request_string(request, "to");
    if (!text_is_name(name))
        return error_code(err, "invalid_request",
                          "a session's name is " NAME_RULE ", unlike \"%.80s\"", name);
    if (session_by_name(name))
        return error_code(err, "session_conflict",
                          "session %s exists already; choose another name, or close it first",
                          name);
    autofree char *folder = layout_session(sidecar.workspace.dir, model->id, LAYOUT_FORK);
    const struct session_choice choice = {name, model->profile, model->allow,
                                          true, .model = model, .folder = folder};
    if (!folder)
        return out_of_memory(err);
    /* session.fork has checked that the model is that client's, and that it has the profile. */
    autojson json_t *profiles = json_pack("[s]", model->profile);
    struct caller client = {CALLER_HUB, .profiles = profiles};
    memcpy(client.client, model->client, sizeof client.client);
    const struct caller *caller = request_bool(request, "for_client") ? &client : request->caller;
    if (!request_bool(request, "dry_run") && !session_open(caller, &choice, err))
        return -EINVAL;
    request_reply(request, json_pack("{sb}", "has_disk_limit", profile->limits.disk != 0));
    return 0;
}

static const struct field create_fields[] = {{"session", FIELD_NAME}, {"name", FIELD_NAME}, {NULL}};
static const struct field list_fields[] = {{"session", FIELD_NAME}, {NULL}};
static const struct field fork_fields[] = {
    {"session", FIELD_NAME, true}, {"model", FIELD_INTEGER, true}, {"to", FIELD_STRING, true},
    {"dry_run", FIELD_BOOL},       {"for_client", FIELD_BOOL},     {NULL}};

static const struct operation operations[] = {
    {"checkpoint.create", CALLER_ANY, create_fields, handle_create},
    {"checkpoint.list", CALLER_ANY, list_fields, handle_list},
    {"fork.finish", CALLER_OWNER, fork_fields, handle_fork,
     OPERATION_INTERNAL | OPERATION_AFTER_RELOAD},
    {NULL},
};

const struct op_group checkpoint_op_group = {.operations = operations};
