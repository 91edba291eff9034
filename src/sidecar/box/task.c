#include "sidecar/box/task.h"

#include <dirent.h>
#include <inttypes.h>
#include <utlist.h>

#include "sidecar/box/content.h"
#include "sidecar/box/deliver.h"
#include "sidecar/box/undelivered.h"
#include "sidecar/worker.h"

/* The tasks of one run. The first has the turn. */
struct lane {
    uint64_t run_id;
    struct task *tasks;
    bool begun;     /* the first task has */
    bool advancing; /* advance() is on the stack */
    UT_hash_handle hh;
};

static struct lane *lanes;

static struct lane *find_lane(uint64_t run_id)
{
    struct lane *lane;
    HASH_FIND(hh, lanes, &run_id, sizeof run_id, lane);
    return lane;
}

void *task_new(const struct task_kind *kind, struct request *request, struct run *run,
               struct error *err)
{
    struct task *task = calloc(1, kind->size);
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

static void answer(struct task *task)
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

void task_note(struct task *task, const char *action, const char *path, const char *detail)
{
    if (!task->notes)
        task->notes = json_array();
    json_array_append_new(task->notes, json_pack("[sss]", action, path, detail));
}

static void record_notes(const struct task *task)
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

static void finish(struct task *task)
{
    record_notes(task);
    if (task->request)
        answer(task);
    if (task->kind->clear)
        task->kind->clear(task);
    shelf_close(task->shelf);
    json_decref(task->result);
    json_decref(task->notes);
    json_decref(task->body);
    run_unref(task->run);
    free(task);
}

int task_discard(struct task *task, const struct error *err)
{
    task->request = NULL;
    finish(task);
    return error_value(err->number);
}

static void refuse_closed(struct task *task)
{
    task->status = error_code(&task->refusal.error, "run_not_found", "run %s has been closed",
                              task->run->name);
}

static void advance(struct lane *lane)
{
    if (lane->advancing)
        return;
    lane->advancing = true;
    while (lane->tasks && !lane->begun) {
        struct task *task = lane->tasks;
        lane->begun = true;
        if (task->kind->after_close || !task->run->closing) {
            task->kind->begin(task);
        } else {
            refuse_closed(task);
            task_end(task);
        }
    }
    lane->advancing = false;
    if (!lane->tasks) {
        HASH_DEL(lanes, lane);
        free(lane);
    }
}

void task_queue(struct task *task)
{
    struct lane *lane = find_lane(task->run_id);
    if (!lane && (lane = calloc(1, sizeof *lane))) {
        lane->run_id = task->run_id;
        HASH_ADD(hh, lanes, run_id, sizeof lane->run_id, lane);
    }
    if (!lane || !lane->hh.tbl) {
        free(lane);
        task->status = error_system(&task->refusal.error, ENOMEM, "cannot take the request");
        finish(task);
        return;
    }
    DL_APPEND(lane->tasks, task);
    advance(lane);
}

void task_end(struct task *task)
{
    struct lane *lane = find_lane(task->run_id);
    if (task->status < 0 && !task->result && !task->refusal.error.code[0] && task->run &&
        task->run->closing && !task->kind->after_close)
        refuse_closed(task);
    DL_DELETE(lane->tasks, task);
    finish(task);
    lane->begun = false;
    advance(lane);
}

static int open_shelf(struct task *task)
{
    struct error *err = &task->refusal.error;
    task->shelf = shelf_open(sidecar.workspace.dir, shelf_key_of(task->run_id).text, err);
    return task->shelf ? deliver_settle(task->shelf, err) : error_value(err->number);
}

static void on_worker(void *context)
{
    struct task *task = context;
    task->status = task->shelf ? 0 : open_shelf(task);
    if (task->status == 0)
        task->status = task->work(task);
}

static void on_loop(void *context)
{
    struct task *task = context;
    task->then(task);
}

void task_work(struct task *task, int (*work)(struct task *task), void (*then)(struct task *task))
{
    task->work = work;
    task->then = then;
    worker_submit(on_worker, on_loop, task);
}

static void release(void *context)
{
    struct task *task = context;
    if (open_shelf(task) == -ENOTSUP)
        return;
    int result = content_release(sidecar.workspace.dir, shelf_key_of(task->run_id).text);
    if (result < 0)
        report("cannot remove the artifacts of run %" PRIu64 ": %s", task->run_id,
               strerror(-result));
}

/* A crash may have come between dropping a run's link and dropping the last one. */
static void collect(void *unused)
{
    (void)unused;
    content_collect(sidecar.workspace.dir);
}

static void begin_release(struct task *task)
{
    task->then = task_end;
    worker_submit(release, on_loop, task);
}

static int clear_partial(struct task *task)
{
    return shelf_clear_partial(task->shelf);
}

static void begin_recovery(struct task *task)
{
    task_work(task, clear_partial, task_end);
}

static const struct task_kind release_kind = {sizeof(struct task), begin_release,
                                              .after_close = true};
static const struct task_kind recovery_kind = {sizeof(struct task), begin_recovery};

void tasks_run_closed(struct run *run)
{
    struct lane *lane = find_lane(run->id);
    autofree char *shelf = shelf_path(sidecar.workspace.dir, shelf_key_of(run->id).text);
    if (!lane && shelf && access(shelf, F_OK) < 0)
        return;
    if (lane && lane->tasks && lane->tasks->kind->abort)
        lane->tasks->kind->abort(lane->tasks);
    struct task *task = task_new(&release_kind, NULL, run, NULL);
    if (task)
        task_queue(task);
}

struct keeping {
    struct task task;
    struct run_location where;
    void (*then)(struct run *run);
    char *dir; /* where the results are now; NULL if there were none */
};

static void keep_results(void *context)
{
    struct keeping *self = context;
    self->task.status = undelivered_keep(&self->where, &self->task.refusal.error);
    self->dir = undelivered_find(self->where.workspace, self->where.run);
}

static void after_keeping(void *context)
{
    struct keeping *self = context;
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
    task_end(&self->task);
}

static void begin_keeping(struct task *task)
{
    worker_submit(keep_results, after_keeping, task);
}

void tasks_keep_results(struct run *run, void (*then)(struct run *run))
{
    static const struct task_kind kind = {sizeof(struct keeping), begin_keeping,
                                          .after_close = true};
    const struct run_location where = {sidecar.workspace.dir, run->session ? run->session->id : 0,
                                       run->id, run->name};
    /* A client chooses the names of other runs, and could choose that of an `sbxfs run`. */
    if (!run->transient || !run->session || !undelivered_is_expected(&where)) {
        then(run);
        return;
    }
    /* Without memory the run stays as it is, for the next sidecar to close. */
    struct keeping *self = task_new(&kind, NULL, run, NULL);
    if (!self)
        return;
    self->where = where;
    self->then = then;
    task_queue(&self->task);
}

void tasks_start(void)
{
    autofree char *path = shelf_path(sidecar.workspace.dir, NULL);
    DIR *dir = path ? opendir(path) : NULL;
    if (!dir)
        return;
    worker_submit(collect, NULL, NULL);
    for (struct dirent *entry; (entry = readdir(dir));) {
        uint64_t id = strtoull(entry->d_name, NULL, 10);
        if (strcmp(entry->d_name, shelf_key_of(id).text) != 0)
            continue;
        struct run *run = run_by_id(id);
        struct task *task = task_new(run ? &recovery_kind : &release_kind, NULL, run, NULL);
        if (task) {
            task->run_id = id;
            task_queue(task);
        }
    }
    closedir(dir);
}

bool tasks_busy(void)
{
    return lanes;
}
