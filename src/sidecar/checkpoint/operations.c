/* checkpoint.*, and the last step of `sbxfs fork`. */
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
    return session_ensure_registered(session, err) ?: saving_for_request(session, request, err);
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
    if (!request_bool(request, "dry_run") && !session_open(request->caller, &choice, err))
        return -EINVAL;
    request_reply(request, json_pack("{sb}", "has_disk_limit", profile->limits.disk != 0));
    return 0;
}

static const struct field create_fields[] = {{"session", FIELD_NAME}, {"name", FIELD_NAME}, {NULL}};
static const struct field list_fields[] = {{"session", FIELD_NAME}, {NULL}};
static const struct field fork_fields[] = {
    {"session", FIELD_NAME, true}, {"to", FIELD_STRING, true}, {"dry_run", FIELD_BOOL}, {NULL}};

static const struct operation operations[] = {
    {"checkpoint.create", CALLER_SESSION | CALLER_OWNER, create_fields, handle_create},
    {"checkpoint.list", CALLER_SESSION | CALLER_OWNER, list_fields, handle_list},
    {"fork.finish", CALLER_OWNER, fork_fields, handle_fork,
     OPERATION_INTERNAL | OPERATION_AFTER_RELOAD},
    {NULL},
};

const struct op_group checkpoint_op_group = {.operations = operations};
