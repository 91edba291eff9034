/* outbox.export and artifact.take: who may have which files. */
#include "base/path.h"
#include "ipc/hub_protocol.h"
#include "sidecar/box/deliver.h"
#include "sidecar/box/operations.h"
#include "sidecar/box/outbox.h"
#include "sidecar/session/view.h"
#include "sidecar/worker.h"

struct artifact_task {
    struct box_task task;
    json_t *roots; /* a hub's client gets only the outbox and these; NULL for other callers */

    json_t *paths;
    char *outbox;
    bool in_workspace;
    struct views views; /* the session's, once they are acquired */
};

static void clear(struct box_task *task)
{
    struct artifact_task *self = (struct artifact_task *)task;
    if (self->views.plain)
        session_release_views(task->run->session, &self->views);
    json_decref(self->roots);
    json_decref(self->paths);
    free(self->outbox);
}

/* A copy, because a worker reads it while the caller's may be replaced. */
static int copy_roots(const struct caller *caller, json_t **roots, struct error *err)
{
    if (caller->kind != CALLER_HUB)
        return 0;
    *roots = caller->artifact_roots ? json_deep_copy(caller->artifact_roots) : json_array();
    return *roots ? 0 : error_system(err, ENOMEM, "cannot take the request");
}

static bool within_roots(const json_t *roots, const char *origin)
{
    if (!roots || *origin != '/')
        return true;
    size_t i;
    json_t *each;
    json_array_foreach (roots, i, each) {
        const char *given = json_string_value(each);
        autofree char *root = given && *given == '/' ? path_normalize(given) : NULL;
        if (root && path_below(origin, root))
            return true;
    }
    return false;
}

static bool is_on_offer(const struct artifact_task *self, const struct artifact *item)
{
    return item->state == ARTIFACT_OFFERED && within_roots(self->roots, item->origin);
}

static int export_files(struct box_task *task)
{
    struct artifact_task *self = (struct artifact_task *)task;
    struct error *err = &task->refusal.error;
    if (self->in_workspace) {
        struct daemon_client *daemon = worker_daemon(err);
        if (!daemon || daemon_sync(daemon, task->run->session->id, err) < 0)
            return error_value(err->number);
    }
    const struct export_options options = {self->outbox, &self->views, self->paths, task->quota};
    size_t before = task->store->artifact_count;
    autojson json_t *skipped = NULL;
    /* Artifacts last only if their run does, and the outbox is emptied once they are stored. */
    int result = before == 0 ? store_sync(sidecar.store, err) : 0;
    result = result ?: outbox_export(task->store, &options, &skipped, &task->refusal);
    if (result < 0)
        return result;
    autojson json_t *items = json_array();
    for (size_t i = 0; i < task->store->artifact_count; i++) {
        const struct artifact *item = &task->store->artifacts[i];
        if (i >= before)
            box_task_note(task, "export", item->origin, item->id);
        if (is_on_offer(self, item) && json_array_append_new(items, artifact_describe(item)) < 0)
            return error_system(err, ENOMEM, "cannot list the artifacts");
    }
    task->result = json_pack("{s:O, s:O*}", "items", items, "skipped", skipped);
    return 0;
}

static void on_views(void *context, const struct error *err)
{
    struct artifact_task *self = context;
    if (!err) {
        box_task_work(&self->task);
        return;
    }
    self->task.refusal.error = *err;
    self->task.status = error_value(err->number);
    box_task_end(&self->task);
}

/* Workspace files are read through the session's own mount, so its verdicts and draft apply. */
static void begin_export(struct box_task *task)
{
    struct artifact_task *self = (struct artifact_task *)task;
    if (self->in_workspace)
        session_acquire_views(task->run->session, &self->views, on_views, self);
    else
        box_task_work(task);
}

/* Appends a path of the request to `paths`, in the form that box/outbox.h takes. */
static int add_path(json_t *paths, const char *given, const char *outbox, const json_t *roots,
                    struct error *err)
{
    autofree char *joined = *given == '/' ? strdup(given) : path_join(outbox, given);
    autofree char *path = joined ? path_normalize(joined) : NULL;
    if (!path)
        return error_system(err, ENOMEM, "cannot export");
    const char *below = path_below(path, outbox);
    if (!below && (*given != '/' || path_below(path, "/.sbx")))
        return error_code(err, "artifact_forbidden",
                          "cannot export %.300s: it is outside this run's outbox", given);
    if (!below && !within_roots(roots, path))
        return error_code(err, "artifact_forbidden",
                          "cannot export %.300s: it is outside this run's outbox and the runner's "
                          "artifact-roots",
                          given);
    if (!below && !policy_find_mount(sidecar.policy, path))
        return error_code(err, "artifact_forbidden",
                          "cannot export %.300s: it is in no mount of the workspace; `sbxfs put` "
                          "copies a file to the outbox",
                          given);
    if (json_array_append_new(paths, json_string(below ? below : path)) < 0)
        return error_system(err, ENOMEM, "cannot export");
    return !below;
}

static int read_paths(struct artifact_task *self, struct error *err)
{
    const json_t *given = json_object_get(self->task.body, "paths");
    autofree char *outbox = box_shown_path(self->task.run, "outbox");
    self->outbox = box_host_path(self->task.run, "outbox");
    self->paths = given ? json_array() : json_pack("[s]", "");
    if (!outbox || !self->outbox || !self->paths)
        return error_system(err, ENOMEM, "cannot export");
    size_t i;
    json_t *each;
    json_array_foreach (given, i, each) {
        int result = add_path(self->paths, json_string_value(each), outbox, self->roots, err);
        if (result < 0)
            return result;
        self->in_workspace |= result;
    }
    return 0;
}

int box_outbox_export(struct request *request, struct error *err)
{
    static const struct box_task_kind kind = {sizeof(struct artifact_task), begin_export,
                                              export_files, box_task_end, .clear = clear};
    struct artifact_task *self = box_task_for_bound_run(&kind, request, err);
    if (!self)
        return error_value(err->number);
    if (copy_roots(request->caller, &self->roots, err) < 0 || read_paths(self, err) < 0)
        return box_task_discard(&self->task, err);
    box_task_submit(&self->task);
    return 0;
}

static int choose_one(const struct artifact_task *self, const char *id, bool *chosen,
                      struct error *err)
{
    const struct run_store *store = self->task.store;
    for (size_t i = 0; i < store->artifact_count; i++) {
        const struct artifact *item = &store->artifacts[i];
        if (strcmp(item->id, id) != 0)
            continue;
        if (!within_roots(self->roots, item->origin))
            return error_code(err, "artifact_forbidden",
                              "artifact %s comes from outside the run's outbox and the runner's "
                              "artifact-roots",
                              id);
        const char *where = self->roots ? NULL : item->path ? item->path : item->to;
        if (item->state != ARTIFACT_OFFERED)
            return error_code(err, "artifact_consumed", "artifact %s was already taken%s%s", id,
                              where ? ", to " : "", where ? where : "");
        chosen[i] = true;
        return 0;
    }
    return error_code(err, "artifact_unknown", "the run has no artifact \"%.100s\"", id);
}

static int choose(const struct artifact_task *self, bool *chosen, struct error *err)
{
    const json_t *ids = json_object_get(self->task.body, "ids");
    for (size_t i = 0; !ids && i < self->task.store->artifact_count; i++)
        chosen[i] = is_on_offer(self, &self->task.store->artifacts[i]);
    int result = 0;
    for (size_t i = 0; result == 0 && i < json_array_size(ids); i++)
        result = choose_one(self, json_string_value(json_array_get(ids, i)), chosen, err);
    return result;
}

/* The runner uploads the stored content itself, which stays until the run closes. */
static int hand_to_runner(struct run_store *store, const bool *chosen, struct error *err)
{
    for (size_t i = 0; i < store->artifact_count; i++)
        if (chosen[i])
            store->artifacts[i].state = ARTIFACT_TAKEN;
    return run_store_save(store, err);
}

static int hand_to_owner(struct box_task *task, const bool *chosen, struct error *err)
{
    const char *given = json_get_string(task->body, "to");
    autofree char *to = given ? path_normalize(given) : path_join(task->store->dir, "taken");
    if (!to)
        return error_system(err, ENOMEM, "cannot deliver the artifacts");
    return deliver(task->store, chosen, to, err);
}

static json_t *list_taken(struct artifact_task *self, const bool *chosen)
{
    const struct run_store *store = self->task.store;
    autojson json_t *items = json_array();
    for (size_t i = 0; i < store->artifact_count; i++) {
        const struct artifact *item = &store->artifacts[i];
        if (!chosen[i] || item->state != ARTIFACT_TAKEN)
            continue;
        autofree char *stored = self->roots ? path_join(store->dir, item->sha256.hex) : NULL;
        json_t *entry = artifact_describe(item);
        json_object_set_new(entry, "path", json_text(self->roots ? stored : item->path));
        if (json_array_append_new(items, entry) < 0)
            return NULL;
        box_task_note(&self->task, "take", item->origin, item->id);
    }
    return steal_pointer(&items);
}

static int take_artifacts(struct box_task *task)
{
    struct artifact_task *self = (struct artifact_task *)task;
    struct error *err = &task->refusal.error;
    size_t count = task->store->artifact_count;
    autofree bool *chosen = calloc(count + 1, sizeof *chosen);
    if (!chosen)
        return error_system(err, ENOMEM, "cannot take the artifacts");
    int result = choose(self, chosen, err);
    if (result < 0)
        return result;
    if (memchr(chosen, true, count))
        result = self->roots ? hand_to_runner(task->store, chosen, err)
                             : hand_to_owner(task, chosen, err);
    if (result < 0 && self->roots)
        return result;
    autojson json_t *items = list_taken(self, chosen);
    if (result == 0 || json_array_size(items))
        task->result = json_pack("{s:O}", "items", items);
    return result;
}

int box_artifact_take(struct request *request, struct error *err)
{
    static const struct box_task_kind kind = {sizeof(struct artifact_task), box_task_work,
                                              take_artifacts, box_task_end, .clear = clear};
    const char *to = request_string(request, "to");
    if (to && request->caller->kind != CALLER_OWNER)
        return error_code(err, "invalid_request", "only the workspace's owner may give \"to\"");
    if (to && *to != '/')
        return error_code(err, "invalid_request", "\"to\" must be an absolute path");
    struct run *run = run_for(request->caller, request_string(request, "run"), err);
    struct artifact_task *self = run ? box_task_new(&kind, request, run, err) : NULL;
    if (!self)
        return error_value(err->number);
    if (copy_roots(request->caller, &self->roots, err) < 0)
        return box_task_discard(&self->task, err);
    box_task_submit(&self->task);
    return 0;
}

static int return_artifacts(struct box_task *task)
{
    const json_t *ids = json_object_get(task->body, "ids");
    for (size_t i = 0; i < task->store->artifact_count; i++) {
        struct artifact *item = &task->store->artifacts[i];
        /* One that the owner took has left the store. */
        if (item->state == ARTIFACT_TAKEN && !item->path && protocol_lists(ids, item->id))
            item->state = ARTIFACT_OFFERED;
    }
    int result = run_store_save(task->store, &task->refusal.error);
    if (result == 0)
        task->result = json_object();
    return result;
}

int box_artifact_return(struct request *request, struct error *err)
{
    static const struct box_task_kind kind = {sizeof(struct artifact_task), box_task_work,
                                              return_artifacts, box_task_end, .clear = clear};
    struct run *run = run_for(request->caller, request_string(request, "run"), err);
    struct artifact_task *self = run ? box_task_new(&kind, request, run, err) : NULL;
    if (!self)
        return error_value(err->number);
    box_task_submit(&self->task);
    return 0;
}
