/* session.*, and the operations behind the mount helper and `sbxfs sync`. */
#include <string.h>

#include "ipc/mounts.h"
#include "sidecar/approval/questions.h"
#include "sidecar/run/job.h"
#include "sidecar/session/cached.h"
#include "sidecar/session/close.h"
#include "sidecar/session/flags.h"
#include "sidecar/session/pins.h"
#include "sidecar/session/view.h"
#include "sidecar/worker.h"

struct syncing {
    struct request *request;
    uint64_t session;
    json_t *result;
    size_t unprepared; /* sessions whose pins are being seen to, and one for the start */
    bool synced;
    struct error err;
};

static void sync_session(void *context)
{
    struct syncing *syncing = context;
    struct daemon_client *daemon = syncing->err.number ? NULL : worker_daemon(&syncing->err);
    syncing->synced = daemon && daemon_sync(daemon, syncing->session, &syncing->err) == 0;
}

static void after_sync(void *context)
{
    autofree struct syncing *syncing = context;
    autojson json_t *result = syncing->result;
    if (syncing->synced)
        request_reply(syncing->request, json_incref(result));
    else
        request_refuse(syncing->request, &syncing->err);
}

static void after_pins(void *context, const char *notice, const struct error *err)
{
    struct syncing *syncing = context;
    if (err)
        syncing->err = *err;
    if (notice && syncing->request->caller && syncing->request->caller->kind == CALLER_OWNER) {
        if (!json_object_get(syncing->result, "notices"))
            json_object_set_new(syncing->result, "notices", json_array());
        json_array_append_new(json_object_get(syncing->result, "notices"), json_text(notice));
    }
    if (--syncing->unprepared == 0)
        worker_submit(sync_session, after_sync, syncing);
}

/* Ends the request with `result`, which it takes over, once the session (0: each) is in sync. */
static void reply_after_sync(struct request *request, uint64_t session, json_t *result)
{
    struct syncing *syncing = malloc(sizeof *syncing);
    if (!syncing) {
        json_decref(result);
        request_reply(request, NULL);
        return;
    }
    *syncing = (struct syncing){request, session, result, 1};
    for (struct session *each = session_next(NULL); each; each = session_next(each)) {
        if (session ? each->id != session : !each->registered || each->closing || each->wants_pin)
            continue;
        syncing->unprepared++;
        pins_prepare(each, each->wants_pin, NULL, after_pins, syncing);
    }
    after_pins(syncing, NULL, NULL);
}

static int handle_open(struct request *request, struct error *err)
{
    const struct session *session = session_open_requested(request, false, err);
    if (!session)
        return -EINVAL;
    json_t *result = json_pack("{ss ss}", "session", session->name, "profile", session->profile);
    if (session->wants_pin)
        reply_after_sync(request, session->id, result);
    else
        request_reply(request, result);
    return 0;
}

static const char *state_of(const struct session *session)
{
    if (session->closing)
        return "closing";
    if (!session_profile(session, NULL))
        return "unusable";
    return session->jobs ? "running" : "idle";
}

static json_t *owner_fields(const struct session *session)
{
    struct policy_strings paths = questions_approved(session);
    json_t *approved = json_text_array(paths.items, paths.count);
    return json_pack("{sI ss? sI sb so sO* so*}", "id", (json_int_t)session->id, "client",
                     *session->client ? session->client : NULL, "mounts",
                     (json_int_t)views_count_bare(session), "learning", session->audit_reads,
                     "approved", approved, "saved", session->saved_flags, "cached",
                     cached_is_in_use(session) ? json_true() : NULL);
}

static json_t *list_item(const struct caller *caller, const struct session *session)
{
    json_t *item = json_pack("{ss ss}", "session", session->name, "state", state_of(session));
    if (!caller_may_use_profile(caller, session->profile))
        return item;
    json_int_t jobs = 0, runs = 0;
    for (const struct job *job = session->jobs; job; job = job->next)
        jobs += job_is_live(job);
    for (const struct run *run = session->runs; run; run = run->session_next)
        runs += !run->closing;
    json_object_update_new(item,
                           json_pack("{ss sO? sb sI sI sI}", "profile", session->profile, "allow",
                                     session->allow, "draft", session->draft, "jobs", jobs, "runs",
                                     runs, "created_ms", (json_int_t)session->created_ms));
    if (caller->kind == CALLER_OWNER)
        json_object_update_new(item, owner_fields(session));
    return item;
}

static int handle_list(struct request *request, struct error *err)
{
    const struct caller *caller = request->caller;
    const char *name = request_string(request, "session");
    struct session *only = name ? session_for(caller, name, err) : NULL;
    if (name && !only)
        return -EINVAL;
    /* `apply` and `discard` go on to make admin calls about it. */
    struct error problem;
    if (only && only->draft && session_profile(only, NULL) &&
        session_ensure_registered(only, &problem) < 0)
        report("%s", problem.message);
    json_t *items = json_array();
    for (struct session *each = session_next(NULL); each; each = session_next(each))
        if (only ? each == only
                 : caller->kind == CALLER_OWNER || strcmp(each->client, caller->client) == 0)
            json_array_append_new(items, list_item(caller, each));
    if (only && caller->kind == CALLER_OWNER && session_overlay(only))
        json_object_set(json_array_get(items, 0), "overlay", session_overlay(only));
    request_reply(request, json_pack("{so}", "items", items));
    return 0;
}

static int handle_interrupt(struct request *request, struct error *err)
{
    struct session *session = session_for(request->caller, request_string(request, "session"), err);
    if (!session)
        return -EINVAL;
    session_interrupt(session);
    request_complete(request, NULL);
    return 0;
}

static void after_close(void *request, const struct error *err)
{
    if (err)
        request_refuse(request, err);
    else
        request_complete(request, NULL);
}

static int handle_close(struct request *request, struct error *err)
{
    const char *name = request_string(request, "session");
    struct session *session = session_for(request->caller, name, err);
    /* Whoever may close it may also wait for a close that is under way. */
    if (!session && strcmp(err->code, "session_not_ready") == 0)
        session = session_by_name(name);
    if (!session)
        return -EINVAL;
    session_close(session, request_bool(request, "force"), after_close, request);
    return 0;
}

/* Keeps a transient session from being closed between mount.begin and mount.attach. */
static struct pending_mount {
    struct caller *caller;
    struct session *session;
    struct pending_mount *next;
} * pending_mounts;

static void drop_pending_mounts(struct caller *caller)
{
    for (struct pending_mount **at = &pending_mounts; *at;) {
        if ((*at)->caller != caller) {
            at = &(*at)->next;
            continue;
        }
        autofree struct pending_mount *mount = *at;
        *at = mount->next;
        mount->session->pending_mounts--;
        session_close_if_unused(mount->session);
        session_unref(mount->session);
    }
}

static int handle_mount_begin(struct request *request, struct error *err)
{
    autofree struct pending_mount *mount = malloc(sizeof *mount);
    struct session *session = mount ? session_open_requested(request, true, err) : NULL;
    if (!session || session_check_joinable(session, err) < 0)
        return mount ? -EINVAL : out_of_memory(err);
    *mount = (struct pending_mount){request->caller, session_ref(session), pending_mounts};
    pending_mounts = steal_pointer(&mount);
    session->pending_mounts++;
    if (!session_profile(session, err) || audit_check(sidecar.audit, session->id, session->name,
                                                      session_audit_limit(session), err) < 0)
        return -EINVAL;
    reply_after_sync(request, session->id,
                     json_pack("{ss sb sI sb}", "session", session->name, "draft", session->draft,
                               "namespace", (json_int_t)mounts_namespace(), "cached",
                               cached_is_in_use(session)));
    return 0;
}

static int handle_mount_attach(struct request *request, struct error *err)
{
    struct session *session = session_for(request->caller, request_string(request, "session"), err);
    if (!session)
        return -EINVAL;
    if (request->fd < 0)
        return error_code(err, "invalid_request", "mount.attach needs a descriptor");
    unsigned flags = (request_bool(request, "shared") ? DAEMON_ATTACH_SHARED : 0) |
                     (request_bool(request, "no_git") ? DAEMON_ATTACH_NO_GIT : 0);
    int result = view_attach(session, NULL, 0, flags, request->fd, err);
    if (result < 0)
        return result;
    struct audit_record record = {
        .kind = LOG_NOTE, .action = "mount", .path = request_string(request, "dir")};
    session_record(session, &record);
    drop_pending_mounts(request->caller);
    request_complete(request, NULL);
    return 0;
}

static int handle_sync(struct request *request, struct error *err UNUSED)
{
    reply_after_sync(request, 0, json_object());
    return 0;
}

static void on_policy_reloaded(void)
{
    struct error err;
    /* A session whose commands are stopped may close at once. */
    for (struct session *each = session_next(NULL), *next; each; each = next) {
        next = session_next(each);
        cached_follow_policy(each);
    }
    for (struct session *each = session_next(NULL); each; each = session_next(each)) {
        each->knows_first_path = false;
        if (!each->registered || each->closing || !session_profile(each, NULL))
            continue;
        for (struct run *run = each->runs; run; run = run->session_next)
            if (run_register(run, &err) < 0)
                report("%s", err.message);
    }
}

static int start(struct error *err)
{
    int result = sessions_load(err) ?: views_load(err);
    /* The policy may have changed while the workspace was stopped. */
    for (struct session *each = session_next(NULL); each && result == 0; each = session_next(each))
        cached_follow_policy(each);
    return result;
}

static const struct field open_fields[] = {
    {"session", FIELD_STRING}, {"profile", FIELD_STRING}, {"allow", FIELD_ANY},
    {"draft", FIELD_BOOL},     {"pin", FIELD_BOOL},       {NULL},
};
static const struct field list_fields[] = {{"session", FIELD_NAME}, {NULL}};
static const struct field interrupt_fields[] = {{"session", FIELD_NAME, true}, {NULL}};
static const struct field close_fields[] = {
    {"session", FIELD_NAME, true}, {"force", FIELD_BOOL}, {NULL}};
static const struct field attach_fields[] = {
    {"session", FIELD_NAME, true},
    {"shared", FIELD_BOOL},
    {"no_git", FIELD_BOOL},
    {"dir", FIELD_STRING},
    {NULL},
};

static const struct operation operations[] = {
    {"session.open", CALLER_OUTSIDE, open_fields, handle_open, OPERATION_AFTER_RELOAD},
    {"session.list", CALLER_OUTSIDE, list_fields, handle_list, OPERATION_WHEN_REVOKED},
    {"session.interrupt", CALLER_OUTSIDE, interrupt_fields, handle_interrupt,
     OPERATION_WHEN_REVOKED},
    {"session.close", CALLER_OUTSIDE, close_fields, handle_close, OPERATION_WHEN_REVOKED},
    {"mount.begin", CALLER_OWNER, open_fields, handle_mount_begin,
     OPERATION_INTERNAL | OPERATION_AFTER_RELOAD},
    {"mount.attach", CALLER_OWNER, attach_fields, handle_mount_attach, OPERATION_INTERNAL},
    {"sync", CALLER_OWNER, NULL, handle_sync, OPERATION_INTERNAL},
    {NULL},
};

const struct op_group session_op_group = {
    .operations = operations,
    .start = start,
    .caller_closed = drop_pending_mounts,
    .policy_reloaded = on_policy_reloaded,
};
