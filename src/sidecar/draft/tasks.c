#include "sidecar/draft/tasks.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <utlist.h>

#include "base/file.h"
#include "base/json_large.h"
#include "base/program.h"
#include "base/spawn.h"
#include "ipc/review_program.h"
#include "sidecar/lifetime.h"
#include "sidecar/session/close.h"
#include "sidecar/worker.h"

enum {
    LOOK_MS = 50,
    ANSWER_MAX = 48 << 20, /* more than sbxfs-review allows itself */
};

struct task {
    struct task *prev, *next;
    struct request *request;
    struct session *session;
    json_t *input;
    bool only_reads, is_of_session;
    pid_t pid;
    int output;
    /* From the worker. */
    int signal;
    json_t *answer;
};

static struct {
    struct task *waiting, *running;
    struct event *timer;
} tasks;

bool draft_task_is_running(void)
{
    return tasks.running != NULL;
}

bool draft_task_uses(const struct session *session)
{
    return session && tasks.running && tasks.running->session == session;
}

static void task_free(struct task *task)
{
    if (task->session)
        session_close_if_unused(task->session);
    session_unref(task->session);
    close_fd(&task->output);
    json_decref(task->input);
    json_decref(task->answer);
    free(task);
}

/* Fails if there is no longer a point in the task, or no right to it. */
static int check_wanted(const struct task *task, struct error *err)
{
    const struct caller *caller = task->request->caller;
    const struct session *session = task->session;
    if (lifetime.stopping)
        return error_code(err, "unavailable", "the workspace is stopping");
    if (session && session->closing)
        return error_code(err, "session_not_ready", "session %s is closing", session->name);
    if (!caller && (task->only_reads || task != tasks.running))
        return error_code(err, "unavailable", "the caller left before the request began");
    return caller && session && !session_for(caller, session->name, err) ? -EINVAL : 0;
}

/* The child stays a zombie, so that the loop can signal its id until finish(). */
static void wait_for_answer(void *context)
{
    struct task *task = context;
    siginfo_t info = {0};
    TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)task->pid, &info, WEXITED | WNOWAIT));
    task->signal = info.si_code == CLD_EXITED ? 0 : info.si_status;
    autobuffer struct buffer text = {0};
    json_error_t problem;
    if (file_read_from_start(task->output, ANSWER_MAX, &text) == 0 && text.length)
        task->answer = json_large_load(text.data, text.length, 0, &problem);
    if (task->answer)
        return;
    /* Its git may still be at work. */
    kill(-task->pid, SIGKILL);
    if (!task->only_reads && task->signal != DRAFT_GIVE_UP_SIGNAL)
        draft_recover(sidecar.workspace.dir);
}

static void reply_without_answer(const struct task *task)
{
    struct request *request = task->request;
    json_int_t seconds = json_get_integer(task->input, "seconds");
    struct error err;
    if (task->signal == SIGALRM && seconds) {
        error_code(&err, "limit_exceeded",
                   "the diff took more than %" JSON_INTEGER_FORMAT
                   " s; narrow \"paths\", or try again once other work on drafts has ended",
                   seconds);
    } else if (!task->only_reads && task->signal != DRAFT_GIVE_UP_SIGNAL) {
        error_code(&err, "command_uncertain",
                   DRAFT_REVIEW_PROGRAM " was killed, so %s took effect either whole or not at "
                                        "all; draft.diff shows which",
                   request->operation->name);
        request_fail(request, &err, NULL);
        return;
    } else if (check_wanted(task, &err) == 0) {
        error_code(&err, "unavailable", DRAFT_REVIEW_PROGRAM " was killed, and changed nothing");
    }
    request_refuse(request, &err);
}

static void reply(const struct task *task)
{
    struct request *request = task->request;
    const json_t *answer = task->answer, *log = json_object_get(answer, "log");
    for (size_t i = 0; task->session && i < json_array_size(log); i++)
        session_note(task->session, request->operation->name,
                     json_string_value(json_array_get(log, i)));
    json_t *result = json_object_get(answer, "result");
    if (result) {
        request_reply(request, json_incref(result));
        return;
    }
    struct error err;
    error_code(&err, json_get_string(answer, "code") ?: "", "%s",
               json_get_string(answer, "message") ?: "");
    json_t *details = json_incref(json_object_get(answer, "details"));
    if (json_get_bool(answer, "had_effect")) {
        request_fail(request, &err, details);
        return;
    }
    request->details = details;
    request_refuse(request, &err);
}

static void start_next(void);

static void finish(void *context)
{
    struct task *task = context;
    spawn_wait(task->pid, 0);
    (task->answer ? reply : reply_without_answer)(task);
    tasks.running = NULL;
    task_free(task);
    start_next();
    lifetime_touch();
}

static int start_child(struct task *task, struct error *err)
{
    struct error cause;
    autofree char *program = program_find(DRAFT_REVIEW_PROGRAM, &cause);
    autofree char *text = json_dumps(task->input, JSON_COMPACT);
    autoclose int input = text ? file_in_memory(&(struct buffer){text, strlen(text)}) : -ENOMEM;
    task->output = memfd_create("answer", MFD_CLOEXEC);
    char *argv[2 + WORKSPACE_WORDS + 1] = {program, DRAFT_REQUEST_COMMAND};
    workspace_to_words(&sidecar.workspace, argv + 2);
    const struct spawn spawn = {argv, SPAWN_FDS(input, task->output, SPAWN_INHERIT),
                                .detached = true};
    if (!program)
        report("%s", cause.message);
    task->pid = program ? spawn_start(&spawn) : -ENOENT;
    return task->pid < 0 ? error_system(err, task->pid, "cannot start " DRAFT_REVIEW_PROGRAM) : 0;
}

static void refuse_waiting(struct task *task, const struct error *err)
{
    DL_DELETE(tasks.waiting, task);
    request_refuse(task->request, err);
    task_free(task);
}

static void start_next(void)
{
    while (tasks.waiting && !tasks.running) {
        struct task *task;
        DL_SEARCH_SCALAR(tasks.waiting, task, is_of_session, false);
        task = task ?: tasks.waiting;
        struct error err;
        if ((check_wanted(task, &err) ?: start_child(task, &err)) < 0) {
            refuse_waiting(task, &err);
            continue;
        }
        DL_DELETE(tasks.waiting, task);
        tasks.running = task;
        worker_submit(wait_for_answer, finish, task);
    }
    if (!tasks.running && tasks.timer)
        event_free(steal_pointer(&tasks.timer));
}

/* The child may be waiting for the lock, which a suspended command can hold for any time. */
static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED)
{
    struct error err;
    if (tasks.running && check_wanted(tasks.running, &err) < 0)
        kill(tasks.running->pid, DRAFT_GIVE_UP_SIGNAL);
    /* A reply can bring the next request, so the list is searched anew after each. */
    for (struct task *task = tasks.waiting; task;) {
        if (check_wanted(task, &err) == 0) {
            task = task->next;
            continue;
        }
        refuse_waiting(task, &err);
        task = tasks.waiting;
    }
}

static bool has_own_task(const struct session *session)
{
    const struct task *task;
    DL_FOREACH (tasks.waiting, task) {
        if (task->is_of_session && task->session == session)
            return true;
    }
    return draft_task_uses(session) && tasks.running->is_of_session;
}

int draft_task_add(struct request *request, struct session *session, json_t *input, bool only_reads,
                   struct error *err)
{
    autojson json_t *owned = input;
    bool is_of_session = request->caller->kind == CALLER_SESSION;
    if (is_of_session && has_own_task(session))
        return error_code(err, "draft_busy",
                          "session %s has a draft.diff under way; wait for its reply",
                          session->name);
    if (!tasks.timer)
        tasks.timer = event_new(sidecar.loop, -1, EV_PERSIST, on_timer, NULL);
    struct task *task = owned && tasks.timer ? malloc(sizeof *task) : NULL;
    if (!task)
        return out_of_memory(err);
    *task = (struct task){.request = request,
                          .session = session ? session_ref(session) : NULL,
                          .input = json_incref(owned),
                          .only_reads = only_reads,
                          .is_of_session = is_of_session,
                          .output = -1};
    if (!tasks.running)
        event_add(tasks.timer, &(struct timeval){.tv_usec = LOOK_MS * 1000L});
    DL_APPEND(tasks.waiting, task);
    start_next();
    return 0;
}
