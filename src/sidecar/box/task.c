
#include "sidecar/box/task.h"

#include <inttypes.h>
#include <utlist.h>

#include "base/dir.h"
#include "base/number.h"
#include "base/path.h"
#include "sidecar/box/content.h"
#include "sidecar/box/deliver.h"
#include "sidecar/box/undelivered.h"
#include "sidecar/worker.h"

/* The tasks of one run. Only the first is running. */
struct task_queue {
    uint64_t run_id;
    struct box_task *tasks;
    bool begun;     /* the first task has */
    bool advancing; /* advance() is on the stack */
    UT_hash_handle hh;
};

static struct task_queue *queues;

static struct task_queue *find_queue(uint64_t run_id)
{
    struct task_queue *queue;
    HASH_FIND(hh, queues, &run_id, sizeof run_id, queue);
    return queue;
}

void *box_task_new(const struct box_task_kind *kind, struct request *request, struct run *run,
                   struct error *err)
{
    struct box_task *task = calloc(1, kind->size);
    if (!task) {
        error_system(err, ENOMEM, "cannot take the request");
        return NULL;
    }
    task->kind = kind;
    task->request = request;
    task->body = request ? json_incref(request->body) : NULL;
    task->run = run ? run_ref(run) : NULL;
    task->run_id = run ? run->id : 0;
    return task;
}

static void answer(struct box_task *task)
{
    struct request *request = task->request;
    struct refusal *refusal = &task->refusal;
    if (task->status >= 0) {
        request_reply(request, steal_pointer(&task->result));
        return;
    }
    if (strcmp(refusal->error.code, "limit_exceeded") == 0)
        request_over_limit(request, refusal->limit, refusal->actual, refusal->remaining,
                           &refusal->error, "%s", refusal->error.message);
    if (task->result)
        request_fail(request, &refusal->error, steal_pointer(&task->result));
    else
        request_refuse(request, &refusal->error);
}

void box_task_note(struct box_task *task, const char *action, const char *path, const char *detail)
{
    if (!task->notes)
        task->notes = json_array();
    json_array_append_new(task->notes, json_pack("[sss]", action, path, detail));
}

static void record_notes(const struct box_task *task)
{
    size_t i;
    json_t *note;
    json_array_foreach (task->notes, i, note) {
        struct audit_record record = {.kind = LOG_NOTE, .run = task->run->name};
        if (!task->run->closing && task->run->session &&
            json_unpack(note, "[sss]", &record.action, &record.path, &record.detail) == 0)
            session_record(task->run->session, &record);
    }
}

static void finish(struct box_task *task)
{
    record_notes(task);
    if (task->request)
        answer(task);
    if (task->kind->clear)
        task->kind->clear(task);
    run_store_close(task->store);
    json_decref(task->result);
    json_decref(task->notes);
    json_decref(task->body);
    run_unref(task->run);
    free(task);
}

int box_task_discard(struct box_task *task, const struct error *err)
{
    task->request = NULL;
    finish(task);
    return error_value(err->number);
}

static void refuse_closed(struct box_task *task)
{
    task->status = error_code(&task->refusal.error, "run_not_found", "run %s has been closed",
                              task->run->name);
}

static void advance(struct task_queue *queue)
{
    if (queue->advancing)
        return;
    queue->advancing = true;
    while (queue->tasks && !queue->begun) {
        struct box_task *task = queue->tasks;
        queue->begun = true;
        if (task->kind->after_close || !task->run->closing) {
            task->kind->begin(task);
        } else {
            refuse_closed(task);
            box_task_end(task);
        }
    }
    queue->advancing = false;
    if (!queue->tasks) {
        HASH_DEL(queues, queue);
        free(queue);
    }
}

void box_task_submit(struct box_task *task)
{
    struct task_queue *queue = find_queue(task->run_id);
    if (!queue && (queue = calloc(1, sizeof *queue))) {
        queue->run_id = task->run_id;
        HASH_ADD(hh, queues, run_id, sizeof queue->run_id, queue);
    }
    if (!queue || !queue->hh.tbl) {
        free(queue);
        task->status = error_system(&task->refusal.error, ENOMEM, "cannot take the request");
        finish(task);
        return;
    }
    DL_APPEND(queue->tasks, task);
    advance(queue);
}

void box_task_end(struct box_task *task)
{
    struct task_queue *queue = find_queue(task->run_id);
    if (task->status < 0 && !task->result && !task->refusal.error.code[0] && task->run &&
        task->run->closing && !task->kind->after_close)
        refuse_closed(task);
    DL_DELETE(queue->tasks, task);
    finish(task);
    queue->begun = false;
    advance(queue);
}

static int open_store(struct box_task *task)
{
    struct error *err = &task->refusal.error;
    task->store = run_store_open(sidecar.workspace.dir, task->run_id, err);
    return task->store ? deliver_recover(task->store, err) : error_value(err->number);
}

static void on_worker(void *context)
{
    struct box_task *task = context;
    task->status = task->store ? 0 : open_store(task);
    if (task->status == 0)
        task->status = task->kind->work(task);
}

static void on_loop(void *context)
{
    struct box_task *task = context;
    task->kind->then(task);
}

void box_task_work(struct box_task *task)
{
    worker_submit(on_worker, on_loop, task);
}

static void release(void *context)
{
    struct box_task *task = context;
    if (open_store(task) == -ENOTSUP)
        return;
    int result = content_release(sidecar.workspace.dir, task->run_id);
    if (result < 0)
        report("cannot remove the artifacts of run %" PRIu64 ": %s", task->run_id,
               strerror(-result));
}

/* A crash may have come between dropping a run's link and dropping the last one. */
static void collect(void *context UNUSED)
{
    content_collect(sidecar.workspace.dir);
}

static void begin_release(struct box_task *task)
{
    worker_submit(release, on_loop, task);
}

static int clear_partial(struct box_task *task)
{
    return run_store_clear_partial(task->store);
}

static const struct box_task_kind release_kind = {sizeof(struct box_task), begin_release,
                                                  .then = box_task_end, .after_close = true};
static const struct box_task_kind recovery_kind = {sizeof(struct box_task), box_task_work,
                                                   clear_partial, box_task_end};

void box_tasks_run_closed(struct run *run)
{
    struct task_queue *queue = find_queue(run->id);
    autofree char *store = run_store_path(sidecar.workspace.dir, run->id);
    if (!queue && store && access(store, F_OK) < 0)
        return;
    if (queue && queue->tasks && queue->tasks->kind->abort)
        queue->tasks->kind->abort(queue->tasks);
    struct box_task *task = box_task_new(&release_kind, NULL, run, NULL);
    if (task)
        box_task_submit(task);
}

struct keep_task {
    struct box_task task;
    struct run_location where;
    void (*then)(struct run *run);
    char *dir; /* where the results are now; NULL if there were none */
};

static void keep_results(void *context)
{
    struct keep_task *self = context;
    self->task.status = undelivered_keep(&self->where, &self->task.refusal.error);
    self->dir = undelivered_find(self->where.workspace, self->where.run);
}

static void after_keeping(void *context)
{
    struct keep_task *self = context;
    struct run *run = self->task.run;
    const char *failure = self->task.status < 0 ? self->task.refusal.error.message : NULL;
    autofree char *dir = self->dir;
    if (failure)
        report("%s", failure);
    if (failure || dir)
        session_record(run->session, &(struct audit_record){.kind = LOG_NOTE,
                                                            .run = run->name,
                                                            .action = "undelivered",
                                                            .detail = failure ? failure : dir});
    self->then(run);
    box_task_end(&self->task);
}

static void begin_keeping(struct box_task *task)
{
    worker_submit(keep_results, after_keeping, task);
}

void box_tasks_keep_results(struct run *run, void (*then)(struct run *run))
{
    static const struct box_task_kind kind = {sizeof(struct keep_task), begin_keeping,
                                              .after_close = true};
    const struct run_location where = {sidecar.workspace.dir, run->session ? run->session->id : 0,
                                       run->id, run->name};
    /* A caller chooses the names of other runs, and could choose that of an `sbxfs run`. */
    if (!run->transient || !run->session || !undelivered_is_expected(&where)) {
        then(run);
        return;
    }
    /* Without memory the run stays as it is, for the next sidecar to close. */
    struct keep_task *self = box_task_new(&kind, NULL, run, NULL);
    if (!self)
        return;
    self->where = where;
    self->then = then;
    box_task_submit(&self->task);
}

void box_tasks_start(void)
{
    autofree char *path = path_join(sidecar.workspace.dir, RUN_STORES_DIR);
    autodir struct dir dir = dir_open(AT_FDCWD, path);
    if (dir.error)
        return;
    worker_submit(collect, NULL, NULL);
    EACH_DIR_ENTRY (entry, &dir) {
        uint64_t id;
        if (number_parse(entry->d_name, 10, UINT64_MAX, &id) < 0 || entry->d_name[0] == '0')
            continue;
        struct run *run = run_by_id(id);
        struct box_task *task = box_task_new(run ? &recovery_kind : &release_kind, NULL, run, NULL);
        if (task) {
            task->run_id = id;
            box_task_submit(task);
        }
    }
}

bool box_tasks_busy(void)
{
    return queues;
}
