/* run.open, run.bind and run.close. */
#include <sys/param.h>

#include "ipc/layout.h"
#include "sidecar/box/boxes.h"
#include "sidecar/box/inbox.h"
#include "sidecar/box/operations.h"

static const struct field attachment_fields[] = {
    {"name", FIELD_STRING},
    {"type", FIELD_STRING},
    {"content", FIELD_TEXT},
    {"url", FIELD_STRING},
    {"path", FIELD_ANY}, /* chat platforms add it; it is never read */
    {NULL},
};

char *box_host_path(const struct run *run, const char *box)
{
    autofree char *part = text_format("runs/%s/%s", run->name, box);
    return part ? layout_session(sidecar.workspace.dir, run->session->id, part) : NULL;
}

char *box_shown_path(const struct run *run, const char *box)
{
    return text_format("/.sbx/%s/%s", box, run->name);
}

void *box_task_for_bound_run(const struct box_task_kind *kind, struct request *request,
                             struct error *err)
{
    struct run *run = run_for(request->caller, request_string(request, "run"), err);
    if (!run)
        return NULL;
    if (!run->session) {
        error_code(err, "session_not_ready", "run %s has no session yet; send run.bind first",
                   run->name);
        return NULL;
    }
    const struct policy_profile *profile = session_profile(run->session, err);
    if (!profile || request_charge(request, run->session, err) < 0)
        return NULL;
    struct box_task *task = box_task_new(kind, request, run, err);
    if (task)
        task->quota = quota_of(&profile->limits);
    return task;
}

static json_t *describe(const struct run *run)
{
    if (!run->session)
        return json_pack("{s:s}", "run", run->name);
    autofree char *inbox = box_shown_path(run, "inbox");
    autofree char *outbox = box_shown_path(run, "outbox");
    return json_pack("{s:s, s:s, s:s, s:s}", "run", run->name, "session", run->session->name,
                     "inbox", inbox, "outbox", outbox);
}

/* Whether another caller's session exists is none of this one's business. */
static struct session *session_to_bind(const struct request *request, struct error *err)
{
    const char *name = request_string(request, "session");
    struct session *session = session_for(request->caller, name, err);
    if (!session && (strcmp(err->code, "session_forbidden") == 0 ||
                     strcmp(err->code, "session_not_found") == 0))
        error_code(err, "session_not_found", "box or session %s not found", name);
    return session;
}

static int bind_run(struct request *request, struct run *run, struct session *session,
                    struct error *err)
{
    int result = run->session ? 0 : boxes_wake(request, session, err);
    return result < 0 ? result : run_bind(run, session, err);
}

int box_run_bind(struct request *request, struct error *err)
{
    struct run *run = run_for(request->caller, request_string(request, "run"), err);
    struct session *session = run ? session_to_bind(request, err) : NULL;
    if (!session || bind_run(request, run, session, err) < 0)
        return error_value(err->number);
    request_reply(request, describe(run));
    return 0;
}

struct open_task {
    struct box_task task;
    bool created;
};

/* An unbound run may end up under any profile; its import checks again under the real one. */
static struct box_quota widest_quota(const struct caller *caller, const struct session *session)
{
    struct box_quota widest = {0};
    for (size_t i = 0; i < sidecar.policy->profile_count; i++) {
        const struct policy_profile *profile = &sidecar.policy->profiles[i];
        if (session ? strcmp(profile->name, session->profile) != 0
                    : !caller_may_use_profile(caller, profile->name))
            continue;
        struct box_quota each = quota_of(&profile->limits);
        widest.file_size = MAX(widest.file_size, each.file_size);
        widest.files = MAX(widest.files, each.files);
        widest.size = MAX(widest.size, each.size);
    }
    return widest;
}

static int store_attachments(struct box_task *task)
{
    struct error *err = &task->refusal.error;
    json_t *given = json_object_get(task->body, "attachments");
    int result = 0;
    if (json_array_size(given) && task->store->attachment_count)
        return error_code(err, "invalid_request",
                          "the run is open and has its attachments; close it, or use a new name");
    if (json_array_size(given))
        result = inbox_store(task->store, given, &task->quota, &task->refusal);
    result = result ?: store_sync(sidecar.store, err);
    if (result == 0)
        task->result = inbox_list(task->store);
    return result;
}

static void on_undone(void *context, const struct error *err UNUSED)
{
    box_task_end(context);
}

static void on_stored(struct box_task *task)
{
    if (task->status < 0 && ((struct open_task *)task)->created && !task->run->closing) {
        run_close(task->run, on_undone, task);
        return;
    }
    json_t *attachments = steal_pointer(&task->result);
    if (attachments) {
        task->result = describe(task->run);
        json_object_set_new(task->result, "attachments", attachments);
    }
    box_task_end(task);
}

static int check_attachments(json_t *attachments, struct error *err)
{
    size_t i;
    json_t *each;
    json_array_foreach (attachments, i, each) {
        char ref[32];
        snprintf(ref, sizeof ref, "attachment-%zu", i);
        if (fields_check(each, NULL, attachment_fields, ref, err) < 0)
            return -EINVAL;
    }
    return 0;
}

/* Opening an open run again is no error, so that a request that a crash cut off can be repeated. */
static struct run *open_run(struct request *request, bool *created, struct error *err)
{
    const char *name = request_string(request, "run");
    struct run *run = run_create(request->caller, name, err);
    *created = run;
    return !run && err->number == EEXIST ? run_for(request->caller, name, err) : run;
}

int box_run_open(struct request *request, struct error *err)
{
    static const struct box_task_kind kind = {sizeof(struct open_task), box_task_work,
                                              store_attachments, on_stored};
    json_t *attachments = request_get(request, "attachments");
    struct session *session = NULL;
    if (check_attachments(attachments, err) < 0 ||
        (request_get(request, "session") && !(session = session_to_bind(request, err))))
        return error_value(err->number);
    bool created;
    struct run *run = open_run(request, &created, err);
    if (!run)
        return error_value(err->number);
    int result = session ? bind_run(request, run, session, err) : 0;
    if (result == 0 && created && json_array_size(attachments) == 0) {
        json_t *reply = describe(run);
        json_object_set_new(reply, "attachments", json_array());
        request_reply(request, reply);
        return 0;
    }
    struct open_task *opening = result < 0 ? NULL : box_task_new(&kind, request, run, err);
    if (!opening) {
        if (created)
            run_close(run, NULL, NULL);
        return error_value(err->number);
    }
    opening->task.quota = widest_quota(request->caller, run->session);
    opening->created = created;
    box_task_submit(&opening->task);
    return 0;
}

/* The reply takes its turn behind the removal of the run's artifacts. */
static void on_closed(void *context, const struct error *err)
{
    struct box_task *task = context;
    task->result = json_object();
    if (err) {
        task->refusal.error = *err;
        task->status = error_value(err->number);
    }
    box_task_submit(task);
}

int box_run_close(struct request *request, struct error *err)
{
    static const struct box_task_kind kind = {sizeof(struct box_task), box_task_end,
                                              .after_close = true};
    struct run *run = run_for(request->caller, request_string(request, "run"), err);
    struct box_task *task = run ? box_task_new(&kind, request, run, err) : NULL;
    if (!task)
        return error_value(err->number);
    run_close(run, on_closed, task);
    return 0;
}
