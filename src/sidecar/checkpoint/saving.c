#include "sidecar/checkpoint/saving.h"

#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/program.h"
#include "base/spawn.h"
#include "draft/checkpoint/history.h"
#include "draft/status.h"
#include "ipc/layout.h"
#include "ipc/review_program.h"
#include "sidecar/lifetime.h"
#include "sidecar/session/close.h"
#include "sidecar/worker.h"

enum {
    LOOK_MS = 500,
    PAUSE_MS = 2000,
    /* During a command, checkpoints take no more than one part in so many of the time. */
    TIME_SHARE = 10,
    ANSWER_MAX = 1 << 20,
    /*
     * A checkpoint that was asked for holds a worker while it waits for an apply, which may need
     * a worker itself. So only this many are with the workers.
     */
    ASKED_AT_ONCE = 8,
};

struct task {
    struct task *next;
    struct task *next_asked;
    struct saving *saving;
    const char *when;
    char *text; /* for DRAFT_SAVE_COMMAND */
    struct job *job;
    void (*done)(void *job);
    struct request *request;
    int64_t added_ms;
    /* From the worker. */
    json_t *checkpoint;
    struct error err;
};

/* It exists while the session has a job or a task. */
struct saving {
    struct session *session;
    uint64_t id;
    struct task *tasks; /* a worker has the first */
    struct event *timer;
    int failure; /* the last one that was noted in the log */

    /* For the worker alone. */
    struct draft_activity seen, saved;
    int64_t changed_ms, written_ms, next_ms;
};

static struct {
    unsigned running;
    struct task *waiting;
} asked;

/* A log that is written all the time must not keep the other files from being saved. */
static bool has_paused(struct saving *saving, const struct draft_activity *now)
{
    int64_t time = clock_monotonic_ms();
    if (now->changes != saving->seen.changes)
        saving->changed_ms = time;
    if (now->written != saving->seen.written)
        saving->written_ms = time;
    saving->seen = *now;
    if (time < saving->changed_ms + PAUSE_MS || time < saving->next_ms)
        return false;
    return now->changes != saving->saved.changes ||
           (now->written != saving->saved.written && time >= saving->written_ms + PAUSE_MS);
}

static bool is_due(struct task *task)
{
    struct saving *saving = task->saving;
    autofree char *dir = layout_session(sidecar.workspace.dir, saving->id, "draft");
    if (!dir || !draft_is_pinned(dir))
        return false;
    struct draft_activity now;
    struct daemon_client *daemon = worker_daemon(NULL);
    if (!daemon || daemon_draft_activity(daemon, saving->id, &now, NULL) < 0 ||
        (strcmp(task->when, WHEN_DURING) == 0 && !has_paused(saving, &now)))
        return false;
    saving->saved = now;
    return now.is_unsaved;
}

static void run_program(struct task *task)
{
    struct error *err = &task->err;
    autofree char *program = program_find(DRAFT_REVIEW_PROGRAM, err);
    if (!program)
        return;
    char *argv[] = {program, DRAFT_SAVE_COMMAND, sidecar.workspace.dir, task->text, NULL};
    autobuffer struct buffer output = {0};
    int result = spawn_output(argv, NULL, ANSWER_MAX, 0, &output);
    autojson json_t *answer = json_loadb(output.data ?: "", output.length, JSON_ALLOW_NUL, NULL);
    if ((task->checkpoint = json_incref(json_object_get(answer, "checkpoint"))))
        return;
    if (result < 0)
        error_fill_system(err, result, "cannot start %s", program);
    else if (!json_get_string(answer, "message"))
        error_fill(err, EINTR, "",
                   DRAFT_REVIEW_PROGRAM " was killed, or waited too long for another command");
    else
        error_fill(err, (int)json_get_integer(answer, "number"),
                   json_get_string(answer, "code") ?: "", "%s", json_get_string(answer, "message"));
}

static void work(void *context)
{
    struct task *task = context;
    struct saving *saving = task->saving;
    if (!task->request && !is_due(task))
        return;
    int64_t start = clock_monotonic_ms();
    run_program(task);
    saving->next_ms = start + TIME_SHARE * (clock_monotonic_ms() - start);
    /* The next pause may be longer, or another command may be done by then. */
    if (task->err.number == EAGAIN || task->err.number == EBUSY)
        saving->saved.changes--;
}

/* Only a message with a code is sure to name no path of the host. */
static void hide_paths(struct error *err)
{
    if (!*err->code)
        error_fill(err, err->number, "unavailable", "%s; the session's log says more",
                   strerror(err->number));
}

static void answer(struct session *session, struct task *task)
{
    struct request *request = task->request;
    if (!task->checkpoint) {
        session_note(session, "checkpoint", task->err.message);
        if (!request->caller || request->caller->kind != CALLER_OWNER)
            hide_paths(&task->err);
        request_refuse(request, &task->err);
        return;
    }
    autofree char *note = text_format("took checkpoint %" JSON_INTEGER_FORMAT,
                                      json_get_integer(task->checkpoint, "number"));
    session_note(session, "checkpoint", note);
    request_reply(request,
                  json_pack("{ss sO}", "session", session->name, "checkpoint", task->checkpoint));
}

static void note_failure(struct saving *saving, struct task *task)
{
    int number = task->err.number;
    autofree char *note = text_format("none was taken: %s", task->err.message);
    if (number != saving->failure)
        session_note(saving->session, "checkpoint", note);
    saving->failure = number;
    hide_paths(&task->err);
    if (strcmp(task->when, WHEN_AFTER) == 0)
        task->job->unsaved = strdup(task->err.message);
}

static void free_if_unused(struct saving *saving)
{
    struct session *session = saving->session;
    bool has_job = false;
    for (const struct job *job = session->jobs; job; job = job->next)
        has_job |= !job->finished;
    if (saving->tasks || has_job)
        return;
    session->saving = NULL;
    event_free(saving->timer);
    free(saving);
    session_close_if_unused(session);
    session_unref(session);
}

static void after_work(void *context);

static void submit(struct task *task)
{
    if (task->request && asked.running >= ASKED_AT_ONCE) {
        LL_APPEND2(asked.waiting, task, next_asked);
        return;
    }
    asked.running += task->request != NULL;
    worker_submit(work, after_work, task);
}

static void submit_next_asked(void)
{
    struct task *task = asked.waiting;
    asked.running--;
    if (!task)
        return;
    asked.waiting = task->next_asked;
    submit(task);
}

static void after_work(void *context)
{
    autofree struct task *task = context;
    struct saving *saving = task->saving;
    struct session *session = session_ref(saving->session);
    if (task->request)
        answer(session, task);
    else if (task->err.number)
        note_failure(saving, task);
    if (task->request)
        submit_next_asked();
    json_decref(task->checkpoint);
    free(task->text);
    saving->tasks = task->next;
    if (saving->tasks)
        submit(saving->tasks);
    else
        free_if_unused(saving);
    if (task->done)
        task->done(task->job);
    session_unref(session);
}

static bool has_processes(const struct job *job)
{
    return job->is_ready && (!job->finished || job->lingers);
}

/* Whether no job of the session has a process. One that has not started waits for this task. */
static bool is_unused(const struct session *session)
{
    for (const struct job *job = session->jobs; job; job = job->next) {
        if (has_processes(job))
            return false;
    }
    return true;
}

static void on_timer(evutil_socket_t fd, short what, void *context);

static struct saving *obtain_saving(struct session *session)
{
    if (session->saving)
        return session->saving;
    autofree struct saving *saving = calloc(1, sizeof *saving);
    if (!saving || !(saving->timer = event_new(sidecar.loop, -1, EV_PERSIST, on_timer, saving)))
        return NULL;
    event_add(saving->timer, &(struct timeval){.tv_usec = LOOK_MS * 1000L});
    saving->session = session_ref(session);
    saving->id = session->id;
    return session->saving = steal_pointer(&saving);
}

/* `settings.job` is the one that the checkpoint is named after, or NULL. */
static int add_task(struct session *session, struct task settings, const char *name)
{
    autojson json_t *request = json_pack(
        "{so ss ss* sO* sb}", "session", session_identify(session), "when", settings.when, "name",
        name, "command", settings.job ? json_object_get(settings.job->command, "argv") : NULL,
        "is_unused", is_unused(session));
    autofree char *text = json_dumps(request, JSON_COMPACT);
    autofree struct task *task = text ? malloc(sizeof *task) : NULL;
    struct saving *saving = task ? obtain_saving(session) : NULL;
    if (!saving)
        return -ENOMEM;
    *task = settings;
    task->saving = saving;
    task->added_ms = clock_monotonic_ms();
    task->text = steal_pointer(&text);
    struct task *added = steal_pointer(&task);
    LL_APPEND(saving->tasks, added);
    if (saving->tasks == added)
        submit(added);
    return 0;
}

static bool takes_checkpoints(const struct session *session)
{
    return session->draft && !session->closing && !lifetime.stopping;
}

static void tell_finishers(const struct saving *saving)
{
    for (const struct task *task = saving->tasks; task; task = task->next) {
        json_int_t waited = clock_monotonic_ms() - task->added_ms;
        if (task->done && task->job->finisher && waited >= LOOK_MS / 2)
            request_event(task->job->finisher, "checkpoint",
                          json_pack("{sI}", "waited_ms", waited));
    }
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct saving *saving = context;
    struct session *session = saving->session;
    tell_finishers(saving);
    struct job *latest = NULL;
    for (struct job *job = session->jobs; job; job = job->next)
        latest = job->is_ready && !job->finished ? job : latest;
    if (!latest || saving->tasks || !takes_checkpoints(session) ||
        add_task(session, (struct task){.when = WHEN_DURING, .job = latest}, NULL) < 0)
        free_if_unused(saving);
}

/* A draft that is not pinned yet can pin itself during the command. */
static void add_for_job(struct job *job, const char *when, bool is_wanted, void (*done)(void *job))
{
    struct session *session = job->session;
    autofree char *dir = takes_checkpoints(session) && obtain_saving(session) && is_wanted
                             ? layout_session(sidecar.workspace.dir, session->id, "draft")
                             : NULL;
    if (dir && draft_is_pinned(dir) &&
        add_task(session, (struct task){.when = when, .job = job, .done = done}, NULL) == 0)
        return;
    if (session->saving)
        free_if_unused(session->saving);
    done(job);
}

static bool has_command(const struct session *session)
{
    for (const struct job *job = session->jobs; job; job = job->next)
        if (job->options.kind == JOB_COMMAND && has_processes(job))
            return true;
    return false;
}

/* Beside another command, it would only catch that one halfway. */
void saving_before_job(struct job *job, void (*done)(void *job))
{
    bool must_wait = job->session->saving && job->session->saving->tasks;
    bool is_wanted = job->options.kind != JOB_FILE_ACCESS && !has_command(job->session);
    add_for_job(job, WHEN_BEFORE, must_wait || is_wanted, done);
}

void saving_after_job(struct job *job, void (*done)(void *job))
{
    add_for_job(job, WHEN_AFTER, job->options.kind == JOB_COMMAND, done);
}

void saving_adopt_job(struct job *job)
{
    if (takes_checkpoints(job->session) && !obtain_saving(job->session))
        report("session %s gets no checkpoint until its command ends: out of memory",
               job->session->name);
}

int saving_for_request(struct session *session, struct request *request, struct error *err)
{
    const struct task task = {.when = WHEN_ASKED, .request = request};
    return add_task(session, task, request_string(request, "name")) < 0 ? out_of_memory(err) : 0;
}
