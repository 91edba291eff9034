/* draft.*, checkpoint.rewind and session.fork: who may ask, and what sbxfs-review is told. */
#include <grp.h>
#include <string.h>
#include <sys/param.h>

#include "policy/match/verdict.h"
#include "sidecar/draft/tasks.h"

enum {
    /* A diff holds the review lock, for which the owner's commands wait. */
    SESSION_DIFF_SECONDS = 30,
    CLIENT_DIFF_SECONDS = 300,
    PATHS_MAX = 10000,
};

static json_t *describe_mounts(const struct session *session, struct error *err)
{
    struct judge *judge = session_judge(session, err);
    json_t *mounts = judge ? json_object() : NULL;
    for (size_t i = 0; mounts && i < sidecar.policy->mount_count; i++) {
        const struct policy_mount *mount = &sidecar.policy->mounts[i];
        if (judge_path(judge, mount->path, JUDGE_DIR).level != VERDICT_HIDE)
            json_object_set_new(mounts, mount->path,
                                mount->type == MOUNT_DIR ? json_text(mount->source) : json_null());
    }
    if (judge && !mounts)
        out_of_memory(err);
    judge_free(judge);
    return mounts;
}

static json_t *describe_user(const struct policy_profile *profile)
{
    gid_t groups[DAEMON_GROUPS_MAX];
    int count = DAEMON_GROUPS_MAX;
    if (getgrouplist(profile->user, profile->gid, groups, &count) < 0)
        count = 0;
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_integer(groups[i]));
    return json_pack("{sI sI so}", "uid", (json_int_t)profile->uid, "gid", (json_int_t)profile->gid,
                     "groups", list);
}

static json_int_t diff_seconds(const struct caller *caller, const struct policy_profile *profile)
{
    uint64_t seconds = (profile->limits.timeout_ms + 999) / 1000;
    if (caller->kind == CALLER_HUB)
        return CLIENT_DIFF_SECONDS;
    return seconds ? (json_int_t)MIN(seconds, SESSION_DIFF_SECONDS) : SESSION_DIFF_SECONDS;
}

static int confine(json_t *input, const struct caller *caller, const struct session *session,
                   bool only_reads, struct error *err)
{
    const struct policy_profile *profile = session_profile(session, err);
    json_t *mounts = profile ? describe_mounts(session, err) : NULL;
    if (!mounts)
        return -EINVAL;
    json_t *fields = json_pack("{sb so ss* sI}", "is_confined", true, "mounts", mounts, "client",
                               caller->kind == CALLER_HUB ? caller->client : NULL, "seconds",
                               only_reads ? diff_seconds(caller, profile) : 0);
    return json_object_update_new(input, fields) < 0 ||
                   (profile->user && json_object_set_new(input, "user", describe_user(profile)) < 0)
               ? out_of_memory(err)
               : 0;
}

/* sbxfs-review gets a checkpoint as text, as from a command line. */
static int spell_checkpoint(json_t *body, struct error *err)
{
    const json_t *value = json_object_get(body, "checkpoint");
    if (json_is_integer(value))
        return json_object_set_new(body, "checkpoint",
                                   json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value)))
                   ? out_of_memory(err)
                   : 0;
    const char *text = json_string_value(value);
    if (!value || json_is_null(value) || (text && strlen(text) == json_string_length(value)))
        return 0;
    return error_code(err, "invalid_request", "\"checkpoint\" must be a name or a number");
}

static int check_paths(const struct request *request, struct error *err)
{
    const json_t *paths = request_get(request, "paths");
    /* An application whose user has ticked nothing must not apply or discard everything. */
    if (paths && !json_array_size(paths))
        return error_code(err, "invalid_request",
                          "\"paths\" is empty; leave it out to mean the whole draft");
    if (json_array_size(paths) > PATHS_MAX)
        return error_code(err, "limit_exceeded",
                          "\"paths\" has more than %d items; name their directories", PATHS_MAX);
    return 0;
}

static int start(struct request *request, bool only_reads, struct error *err)
{
    const struct caller *caller = request->caller;
    struct session *session = session_for(caller, request_string(request, "session"), err);
    if (!session)
        return -EINVAL;
    if (!session->draft)
        return error_code(err, "invalid_request",
                          "session %s has no draft: its changes go straight to the source",
                          session->name);
    autojson json_t *input = json_pack("{so sI}", "request", json_copy(request->body), "session",
                                       (json_int_t)session->id);
    json_t *body = json_object_get(input, "request");
    if (json_object_set_new(body, "session", json_string(session->name)) < 0)
        return out_of_memory(err);
    int result = check_paths(request, err) ?: spell_checkpoint(body, err);
    if (result == 0 && caller->kind != CALLER_OWNER)
        result = confine(input, caller, session, only_reads, err);
    result = result ?: request_charge(request, session, err);
    return result ?: draft_task_add(request, session, json_incref(input), only_reads, err);
}

static int handle_diff(struct request *request, struct error *err)
{
    return start(request, true, err);
}

static int handle_change(struct request *request, struct error *err)
{
    return start(request, false, err);
}

static int handle_apply(struct request *request, struct error *err)
{
    bool has_branch = request_get(request, "branch");
    if (request_get(request, "from") && !has_branch)
        return error_code(err, "invalid_request", "\"from\" needs \"branch\"");
    if (request_bool(request, "markers") && has_branch)
        return error_code(err, "invalid_request",
                          "\"branch\" merges nothing, so it takes no \"markers\"");
    return start(request, request_bool(request, "dry_run"), err);
}

static int handle_undo(struct request *request, struct error *err)
{
    if (request->caller->kind != CALLER_OWNER || request_get(request, "session"))
        return handle_change(request, err);
    return draft_task_add(request, NULL, json_pack("{sO}", "request", request->body), false, err);
}

static int handle_rewind(struct request *request, struct error *err)
{
    return json_is_null(request_get(request, "checkpoint"))
               ? error_code(err, "invalid_request", "checkpoint.rewind needs \"checkpoint\"")
               : handle_change(request, err);
}

static const struct field diff_fields[] = {
    {"session", FIELD_NAME},
    {"paths", FIELD_STRINGS},
    {"patch", FIELD_BOOL},
    {"checkpoint", FIELD_ANY},
    {NULL},
};
static const struct field apply_fields[] = {
    {"session", FIELD_NAME, true}, {"paths", FIELD_STRINGS},
    {"branch", FIELD_STRING},      {"from", FIELD_STRING},
    {"digest", FIELD_DIGEST},      {"dry_run", FIELD_BOOL},
    {"markers", FIELD_BOOL},       {NULL},
};
static const struct field discard_fields[] = {
    {"session", FIELD_NAME, true}, {"paths", FIELD_STRINGS}, {"digest", FIELD_DIGEST}, {NULL}};
static const struct field update_fields[] = {
    {"session", FIELD_NAME, true}, {"digest", FIELD_DIGEST}, {NULL}};
static const struct field undo_fields[] = {{"session", FIELD_NAME}, {NULL}};
static const struct field rewind_fields[] = {
    {"session", FIELD_NAME, true}, {"checkpoint", FIELD_ANY, true}, {NULL}};
static const struct field fork_fields[] = {
    {"session", FIELD_NAME, true}, {"checkpoint", FIELD_ANY}, {"to", FIELD_NAME, true}, {NULL}};

/* The hub and the runner check the grant that a client needs to apply, discard, update or undo. */
static const struct operation operations[] = {
    {"draft.diff", CALLER_ANY, diff_fields, handle_diff},
    {"draft.apply", CALLER_OUTSIDE, apply_fields, handle_apply},
    {"draft.discard", CALLER_OUTSIDE, discard_fields, handle_change},
    {"draft.update", CALLER_OUTSIDE, update_fields, handle_change},
    {"draft.undo", CALLER_OUTSIDE, undo_fields, handle_undo},
    {"checkpoint.rewind", CALLER_OUTSIDE, rewind_fields, handle_rewind},
    {"session.fork", CALLER_OUTSIDE, fork_fields, handle_change},
    {NULL},
};

const struct op_group draft_op_group = {
    .operations = operations,
    .features = (const char *const[]){"drafts", "apply", NULL},
};
