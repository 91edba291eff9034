#include "sidecar/file/task.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "base/file.h"
#include "base/json_bytes.h"
#include "base/path.h"
#include "base/program.h"
#include "base/spawn.h"
#include "http/loop.h"
#include "policy/match/verdict.h"
#include "sidecar/exec/exec.h"
#include "sidecar/file/protocol.h"
#include "sidecar/file/reply.h"
#include "sidecar/run/job.h"
#include "sidecar/worker.h"

enum {
    WRITE_GRACE_MS = 2000, /* a write that is killed halfway leaves mixed content */
};

struct file_task {
    struct request *request;
    struct session *session;
    enum file_action action;
    struct job *job;
    char *path; /* absolute, once the job is ready */
    int content, output, alive;
    pid_t pid;
    struct event *ended;  /* set while the child may be killed */
    struct error failure; /* the reply, unless there is an answer */
    json_t *answer;
};

static bool makes_change(const struct file_task *task)
{
    return task->action == FILE_WRITE || task->action == FILE_REMOVE;
}

static void task_free(struct file_task *task)
{
    close_fd(&task->content);
    close_fd(&task->output);
    close_fd(&task->alive);
    json_decref(task->answer);
    session_unref(task->session);
    free(task->path);
    free(task);
}

/* It tells the owner who caused the records of the job's run. */
static void note_request(const struct file_task *task)
{
    autofree char *who = task->request->is_from_hub
                             ? text_format("asked for by client %s", task->session->client)
                             : strdup("asked for by the owner");
    session_record_for(task->session, task->job,
                       &(struct audit_record){.kind = LOG_NOTE,
                                              .action = task->request->operation->name,
                                              .path = task->path,
                                              .detail = who});
}

static bool is_always_noted(const struct file_task *task)
{
    return makes_change(task) || task->session->audit_reads || sidecar.policy->audit_reads;
}

static void on_finished(void *context, json_t *report)
{
    struct file_task *task = context;
    if (!is_always_noted(task) && json_array_size(json_object_get(report, "denials")))
        note_request(task);
    if (task->answer)
        file_reply(task->request, task->session, task->answer, report);
    else if (task->pid > 0)
        request_fail(task->request, &task->failure, NULL);
    else
        request_refuse(task->request, &task->failure);
    task_free(task);
}

static void finish(void *context)
{
    struct file_task *task = context;
    if (!task->answer && !task->failure.number)
        error_fill(&task->failure, EIO, "unavailable",
                   FILE_PROGRAM " ended without an answer; a change may be partly done");
    job_finish(task->job, 0, "exited", on_finished, task);
}

static void collect_answer(void *context)
{
    struct file_task *task = context;
    spawn_wait(task->pid, 0);
    autobuffer struct buffer text = {0}, content = {0};
    if (file_read_from_start(task->output, FILE_MESSAGE_MAX, &text) < 0)
        return;
    autojson json_t *answer = json_loadb(text.data, text.length, 0, NULL);
    json_t *result = json_object_get(answer, "result");
    if (result && task->action == FILE_READ &&
        (file_read_from_start(task->content, FILE_MESSAGE_MAX, &content) < 0 ||
         json_set_bytes(result, "content", content.data, content.length) < 0))
        return;
    task->answer = json_incref(answer);
}

static int set_deadline(struct file_task *task, uint64_t ms)
{
    struct timeval wait = loop_timeval((int64_t)ms);
    return event_add(task->ended, &wait);
}

static void note_cause(struct file_task *task, const char *code, const char *why)
{
    if (!task->failure.number)
        error_fill(&task->failure, ECANCELED, code, "%s was stopped%s: %s",
                   task->request->operation->name,
                   makes_change(task) ? ", and may be partly done" : "", why);
}

static void on_child(evutil_socket_t fd UNUSED, short what, void *context)
{
    struct file_task *task = context;
    if (what & EV_READ) {
        event_free(steal_pointer(&task->ended));
        worker_submit(collect_answer, finish, task);
        return;
    }
    note_cause(task, "unavailable", "it took longer than a command of the session may");
    kill(task->pid, SIGKILL);
}

static void on_stop(void *context, const char *why)
{
    struct file_task *task = context;
    note_cause(task, job_stop_code(task->job), why);
    if (task->ended && (task->action != FILE_WRITE || set_deadline(task, WRITE_GRACE_MS) < 0))
        kill(task->pid, SIGKILL);
}

/* A change goes on, so that it is not left half done. */
static void on_cancel(struct request *request)
{
    struct file_task *task = request->context;
    if (!makes_change(task) && !request->intercept)
        job_stop(task->job, "its caller left");
}

/* sbxfs-file shows the way to each mount that it knows of. */
static void drop_hidden_mounts(struct launch_spec *spec, const struct plan *plan)
{
    struct launch_list all = spec->mounts;
    spec->mounts = (struct launch_list){0};
    struct judge *judge = plan_judge(plan);
    spec->failed |= !judge;
    for (size_t i = 0; judge && i < all.count; i++)
        if (judge_path(judge, all.items[i], JUDGE_DIR).level != VERDICT_HIDE)
            launch_spec_add(spec, &spec->mounts, all.items[i]);
    judge_free(judge);
    launch_list_clear(&all);
}

static int write_input(const struct file_task *task)
{
    autospec struct launch_spec spec = {0};
    plan_fill_spec(&task->job->plan, &spec);
    drop_hidden_mounts(&spec, &task->job->plan);
    autojson json_t *body = json_copy(task->request->body);
    json_object_del(body, "content");
    json_object_del(body, "content_base64");
    json_object_del(body, "path");
    autofree char *text = json_dumps(body, JSON_COMPACT);
    autobuffer struct buffer input = {.failed = !text};
    launch_spec_encode(&spec, &input);
    wire_put_text(&input, task->path);
    wire_put_text(&input, text);
    return file_in_memory(&input);
}

static int start_child(struct file_task *task, struct error *err)
{
    autofree char *program = program_find(FILE_PROGRAM, err);
    if (!program)
        return -ENOENT;
    autoclose int input = write_input(task);
    task->output = file_in_memory(&(struct buffer){0});
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(err, errno, "cannot start %s", program);
    task->alive = ends[0];
    autoclose int alive = ends[1];
    _Static_assert(FILE_CONTENT_FD == 3 && FILE_ALIVE_FD == 4, "their places in SPAWN_FDS");
    task->ended = event_new(sidecar.loop, task->alive, EV_READ | EV_PERSIST, on_child, task);
    uint64_t timeout_ms =
        task->job->plan.profile->limits.timeout_ms ?: EXEC_TIMEOUT_SECONDS * 1000ULL;
    const struct spawn spawn = {
        (char *[]){program, NULL},
        SPAWN_FDS(input, task->output, SPAWN_INHERIT, task->content, alive)};
    task->pid = task->ended && set_deadline(task, timeout_ms) == 0 ? spawn_start(&spawn) : -ENOMEM;
    task->job->ancestors[0] = task->pid;
    if (task->pid > 0)
        return 0;
    if (task->ended)
        event_free(steal_pointer(&task->ended));
    return error_system(err, task->pid, "cannot start %s", program);
}

static int make_absolute(struct file_task *task, struct error *err)
{
    const char *path = request_string(task->request, "path");
    const char *base = task->job->plan.first_mount;
    if (*path != '/' && !base)
        return error_code(err, "invalid_request",
                          "\"path\" must be absolute, since session %s may use no mount",
                          task->session->name);
    task->path = *path == '/' ? strdup(path) : path_join(base, path);
    return task->path ? 0 : out_of_memory(err);
}

/* The owner has not let a client that cannot run a command read or change what one could. */
static int check_profile(const struct file_task *task, struct error *err)
{
    const struct policy_profile *profile = task->job->plan.profile;
    if (profile->exec || !task->request->is_from_hub)
        return 0;
    return error_code(err, "op_forbidden",
                      "a client may not use %s with profile %s; the policy would need "
                      "\"exec: true\" for it",
                      task->request->operation->name, profile->name);
}

static void on_ready(void *context, const struct error *problem)
{
    struct file_task *task = context;
    if (problem) {
        request_refuse(task->request, problem);
        task_free(task);
        return;
    }
    struct error *err = &task->failure;
    if (check_profile(task, err) < 0 || make_absolute(task, err) < 0 || start_child(task, err) < 0)
        finish(task);
    else if (is_always_noted(task))
        note_request(task);
}

int file_task_start(struct request *request, struct session *session, enum file_action action,
                    int content, struct error *err)
{
    struct file_task *task = malloc(sizeof *task);
    if (!task) {
        close(content);
        return out_of_memory(err);
    }
    *task = (struct file_task){.request = request,
                               .session = session_ref(session),
                               .action = action,
                               .content = content,
                               .output = -1,
                               .alive = -1};
    autojson json_t *words =
        json_pack("[sO]", request->operation->name, request_get(request, "path"));
    task->job = job_begin(
        &(struct job_options){.kind = action == FILE_REMOVE ? JOB_FILE_REMOVAL : JOB_FILE_ACCESS,
                              .session = session,
                              .argv = words,
                              .context = task,
                              .ready = on_ready,
                              .stop = on_stop},
        err);
    if (!task->job) {
        task_free(task);
        return error_value(err->number);
    }
    request->context = task;
    request->on_cancel = on_cancel;
    return 0;
}
