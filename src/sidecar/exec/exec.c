
#include "sidecar/exec/exec.h"

#include <string.h>
#include <utlist.h>

#include "base/path.h"
#include "sandbox/tmpdir.h"
#include "sidecar/box/boxes.h"
#include "sidecar/reload/reload.h"
#include "sidecar/session/flags.h"
#include "sidecar/worker.h"

struct exec *execs;

static void sweep(void *context UNUSED)
{
    tmpdir_sweep(sidecar.workspace.dir);
}

static void exec_free(struct exec *exec)
{
    exec_io_free(exec);
    launch_free(exec->launch);
    loopback_leave(&exec->loopback);
    json_decref(exec->credential_names);
    close_fd(&exec->tmp_lock);
    if (exec->tmp)
        worker_submit(sweep, NULL, NULL);
    free(exec->tmp);
    exec_secrets_free(&exec->secrets);
    policy_unref(exec->policy);
    run_unref(exec->run);
    session_unref(exec->session);
    free(exec);
}

/* Returns the request for the caller to end, or NULL if that has been done. */
static struct request *take_request(struct exec *exec)
{
    struct request *request = steal_pointer(&exec->request);
    if (request) {
        request->on_cancel = request->on_drain = NULL;
        request->context = NULL;
    }
    return request;
}

/* Unlists and frees the exec, and returns as take_request() does. */
static struct request *remove_exec(struct exec *exec)
{
    struct request *request = take_request(exec);
    DL_DELETE(execs, exec);
    exec_answer_stdin_waiters(exec);
    exec_free(exec);
    return request;
}

/* Nothing has started, so a key that came with the request can be used again. */
static void refuse(struct exec *exec, const struct error *cause)
{
    struct error err = *cause;
    if (exec->background)
        background_discard(exec->background, &err);
    request_refuse(remove_exec(exec), &err);
}

static json_t *describe_place(const struct exec *exec)
{
    return json_pack("{s:s,s:s*}", "session", exec->session->name, "run",
                     exec->run ? exec->run->name : NULL);
}

static void reply_started(struct exec *exec)
{
    json_t *result = describe_place(exec);
    if (json_object_set_new(result, "exec", json_string(exec->background->name)) < 0)
        json_decref(steal_pointer(&result));
    request_reply(take_request(exec), result);
}

static void add_status(const struct exec *exec, json_t *result)
{
    json_object_update_new(
        result, json_pack("{s:i,s:s}", "exit_code", exec->exit_code, "reason", exec->reason));
}

static void add_report(json_t *report, json_t *result)
{
    json_object_set_new(result, "denials",
                        json_incref(json_object_get(report, "denials")) ?: json_array());
    json_t *more = json_object_get(report, "more_denials");
    if (json_integer_value(more) > 0)
        json_object_set(result, "more_denials", more);
    json_object_set(result, "denial_summary", json_object_get(report, "denial_summary"));
    json_object_set(result, "checkpoint_error", json_object_get(report, "checkpoint_error"));
}

static void end_background(struct exec *exec, json_t *report)
{
    struct background *background = exec->background;
    struct error err = exec->failure;
    json_t *result = describe_place(exec);
    add_status(exec, result);
    /* The session's client can ask for the result, whoever has started the command. */
    if (*exec->session->client)
        error_hide_host_paths(&err, exec->session, "exec");
    if (err.number)
        json_object_set_new(result, "message", json_text(err.message));
    add_report(report, result);
    /* A short timeout can end it before it has said that it runs. */
    if (exec->request && !err.number)
        reply_started(exec);
    struct request *request = remove_exec(exec);
    if (request)
        request_fail(request, &err, json_copy(result));
    background_end(background, result);
}

static void on_finished(void *context, json_t *report)
{
    struct exec *exec = context;
    /* A close does not wait for an exec that has no job, so its end would outlast the session. */
    bool leaves_end =
        strcmp(exec->reason, "aborted") == 0 && !(exec->background && exec->session->closing);
    if (exec->request && (!exec->launch || exec->ending.bad_cwd) && !leaves_end) {
        refuse(exec, &exec->failure);
        return;
    }
    if (exec->background) {
        end_background(exec, report);
        return;
    }
    json_t *result = describe_place(exec);
    if (!exec->failure.number)
        add_status(exec, result);
    exec_add_captured(exec, result);
    add_report(report, result);
    struct error err = exec->failure;
    if (err.number)
        request_fail(remove_exec(exec), &err, result);
    else
        request_reply(remove_exec(exec), result);
}

static void finish(struct exec *exec)
{
    struct job *job = steal_pointer(&exec->job);
    if (job)
        job_finish(job, exec->exit_code, exec->reason, on_finished, exec);
    else
        on_finished(exec, NULL);
}

void exec_stop(struct exec *exec, const char *reason, const char *code, const char *format, ...)
{
    if (exec->reason)
        return;
    exec->reason = reason;
    autofree char *message = text_format_rest(format);
    error_fill(&exec->failure, ECANCELED, code, "%s", message ?: "the sidecar is out of memory");
    if (exec->launch_event)
        launch_kill(exec->launch);
}

static void deny(void *job, const struct sandbox_denial *denial)
{
    job_deny(job, denial);
}

static void explain_failure(struct exec *exec)
{
    unsigned symptoms = exec->ending.symptoms;
    for (int i = STREAM_OUT; i < STREAM_COUNT; i++)
        symptoms |= symptoms_in_output(&exec->endpoints[i].tail);
    symptoms_explain(symptoms, &exec->job->plan, deny, exec->job);
}

void exec_complete(struct exec *exec)
{
    static const char *const reasons[] = {
        [LAUNCH_EXITED] = "exited",      [LAUNCH_SIGNALED] = "signaled",
        [LAUNCH_TIMED_OUT] = "timeout",  [LAUNCH_KILLED] = "signaled",
        [LAUNCH_NOT_STARTED] = "exited", [LAUNCH_FAILED] = "failed",
    };
    if (!exec->reason)
        exec->reason = reasons[exec->ending.outcome];
    exec->exit_code = exec->ending.exit_code;
    if (!exec->shares_tmp && exec->ending.outcome != LAUNCH_FAILED)
        free(steal_pointer(&exec->tmp));
    if (exec->job && launch_command_failed(&exec->ending))
        explain_failure(exec);
    finish(exec);
}

static void on_ended(struct exec *exec, const struct launch_event *event)
{
    event_free(steal_pointer(&exec->launch_event));
    exec->ending = *event;
    if (event->bad_cwd)
        exec_stop(exec, "failed", "exec_invalid", "bad \"cwd\": %s", event->message);
    else if (event->outcome == LAUNCH_FAILED)
        exec_stop(exec, "failed", "", "%s", event->message);
    exec_io_finish(exec);
}

static void on_launch_event(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct exec *exec = context;
    struct launch_event event;
    while (launch_next(exec->launch, &event)) {
        if (event.type == LAUNCH_STARTED && exec->background && exec->request && !exec->reason)
            reply_started(exec);
        if (event.type == LAUNCH_REFUSED)
            job_deny(exec->job, &(struct sandbox_denial){"connect", event.authority, event.message,
                                                         event.hint});
        if (event.type == LAUNCH_CONNECTED)
            job_connected(exec->job, event.authority);
        if (event.type == LAUNCH_REQUESTED)
            job_requested(exec->job, event.message, event.hint);
        if (event.type == LAUNCH_ENDED) {
            on_ended(exec, &event);
            return;
        }
    }
}

static void add_variable(struct launch_spec *spec, const char *name, const char *value)
{
    autofree char *entry = text_format("%s=%s", name, value);
    spec->failed |= !entry;
    if (entry)
        launch_spec_add(spec, &spec->env, entry);
}

static void describe_command(const struct exec *exec, const struct plan *plan,
                             struct launch_spec *spec)
{
    const json_t *argv = request_get(exec->request, "argv");
    for (size_t i = 0; i < json_array_size(argv); i++)
        launch_spec_add(spec, &spec->argv, json_string_value(json_array_get(argv, i)));

    const char *cwd = request_string(exec->request, "cwd") ?: "";
    autofree char *joined =
        *cwd == '/' || !plan->first_mount ? strdup(cwd) : path_join(plan->first_mount, cwd);
    spec->failed |= !joined;
    if (joined && *joined)
        launch_spec_set(spec, &spec->cwd, joined);

    /* The sidecar's own terminal type says nothing about the caller's. */
    add_variable(spec, "TERM", exec->tty ? "xterm" : "dumb");
    const char *name;
    json_t *value;
    json_object_foreach (request_get(exec->request, "env"), name, value)
        add_variable(spec, name, json_string_value(value));
    spec->timeout_ms = exec->timeout_ms;
    spec->keep_tmp = exec->shares_tmp;
    spec->reports_start = exec->background != NULL;
}

/* The job may have brought a changed policy into force, and the run may have a /tmp already. */
static int adopt_plan(struct exec *exec, const struct plan *plan, struct error *err)
{
    int result = plan->policy == exec->policy ? 0 : exec_check_again(exec, plan, err);
    if (result < 0 || (exec->tmp && plan->tmp && strcmp(exec->tmp, plan->tmp) == 0))
        return result;
    if (!plan->tmp)
        return error_code(err, "run_not_found", "run %s has ended", plan->run);
    close_fd(&exec->tmp_lock);
    free(exec->tmp);
    exec->tmp = strdup(plan->tmp);
    exec->tmp_lock = tmpdir_hold(plan->tmp, err);
    return exec->tmp_lock < 0 ? exec->tmp_lock : 0;
}

static int launch(struct exec *exec, struct error *err)
{
    const struct plan *plan = &exec->job->plan;
    int result = adopt_plan(exec, plan, err);
    if (result < 0)
        return result;
    autospec struct launch_spec spec = {0};
    plan_fill_spec(plan, &spec);
    describe_command(exec, plan, &spec);
    if ((result = exec_secrets_give(exec, &spec, err)) < 0)
        return result;
    int way = exec->tty ? LAUNCH_TERMINAL : LAUNCH_PIPE;
    struct launch_io io = {{way, way, way}, exec->tty, exec->columns, exec->rows};
    if (exec->background && !exec->tty)
        io.streams[STREAM_ERR] = LAUNCH_STDOUT;
    if ((result = loopback_join(exec, &spec, &io, err)) < 0)
        return result;
    struct launch *started = launch_start(&spec, &io, err);
    if (!started)
        return error_value(err->number);
    exec->launch = started;
    exec->launch_event =
        event_new(sidecar.loop, launch_fd(started), EV_READ | EV_PERSIST, on_launch_event, exec);
    if (!exec->launch_event || event_add(exec->launch_event, NULL) < 0) {
        free(steal_pointer(&exec->launch_event));
        return error_system(err, ENOMEM, "cannot watch the command");
    }
    exec->job->ancestors[0] = launch_pid(started);
    if (exec_io_start(exec) < 0)
        exec_stop(exec, "failed", "unavailable", "cannot watch the command's streams");
    return 0;
}

static void on_ready(void *context, const struct error *cause)
{
    struct exec *exec = context;
    if (cause) {
        refuse(exec, cause);
        return;
    }
    if (!exec->run)
        exec->run = run_ref(exec->job->run);
    struct error err;
    if (!exec->reason && launch(exec, &err) < 0)
        exec_stop(exec, "failed", err.code, "%s", err.message);
    if (!exec->launch_event)
        finish(exec);
}

static void on_stop(void *context, const char *why)
{
    exec_stop(context, "aborted", "exec_aborted", "the command was aborted: %s", why);
}

static void begin_job(void *context)
{
    struct exec *exec = context;
    struct error err = exec->secrets.failure;
    if (exec->reason) {
        finish(exec);
        return;
    }
    bool joins = !exec->run || !run_has_cli_job(exec->run);
    if (!err.number && joins && session_check_joinable(exec->session, &err) < 0) {
        refuse(exec, &err);
        return;
    }
    if (!err.number && !exec->nested)
        exec->tmp_lock = tmpdir_create(sidecar.workspace.dir, &exec->tmp, &err);
    if (!err.number)
        exec->job = job_begin(&(struct job_options){.session = exec->session,
                                                    .run = exec->run,
                                                    .argv = request_get(exec->request, "argv"),
                                                    .id = exec->request->id,
                                                    .tmp = exec->tmp,
                                                    .nested = exec->nested,
                                                    .context = exec,
                                                    .ready = on_ready,
                                                    .stop = on_stop},
                              &err);
    if (!exec->job)
        refuse(exec, &err);
}

static void prepare_on_worker(void *context)
{
    struct exec *exec = context;
    exec_secrets_read(&exec->secrets);
    if (exec->background)
        loopback_make_spare(&exec->loopback);
}

static void on_cancel(struct request *request)
{
    /* A keyed command runs on, so that its caller can come back for the reply. */
    struct exec *exec = request->context;
    if (!request->intercept || exec->mode != EXEC_CAPTURED)
        on_stop(exec, "its caller left");
}

static void on_drain(struct request *request)
{
    exec_io_pump(request->context);
}

static int start_exec(struct request *request, struct error *err)
{
    struct exec *exec = malloc(sizeof *exec);
    if (!exec)
        return error_system(err, ENOMEM, "cannot start the exec");
    *exec = (struct exec){.request = request,
                          .caller_kind = request->caller->kind,
                          .credential_names = json_incref(request_get(request, "credentials")),
                          .loopback = {.spare = -1},
                          .tmp_lock = -1,
                          .exit_code = 125,
                          .endpoints = {{exec, -1}, {exec, -1}, {exec, -1}}};
    memcpy(exec->client, request->caller->client, sizeof exec->client);
    int result = exec_check(exec, err) ?: exec_io_prepare(exec, err) ?: boxes_wake(request, exec->session, err);
    if (result == 0 && request_bool(request, "background") &&
        !(exec->background = background_new(exec)))
        result = out_of_memory(err);
    if (result < 0) {
        exec_free(exec);
        return result;
    }
    exec->shares_tmp = exec->run != NULL;
    DL_APPEND(execs, exec);
    request->context = exec;
    request->on_cancel = on_cancel;
    request->on_drain = on_drain;
    if (exec->secrets.count > 0 || exec->background)
        worker_submit(prepare_on_worker, begin_job, exec);
    else
        begin_job(exec);
    return 0;
}

/* The job applies a changed policy. A refusal comes before the job, and must not be out of date. */
static int handle_exec(struct request *request, struct error *err)
{
    int result = start_exec(request, err);
    if (result == 0 || policy_is_current(sidecar.policy))
        return result;
    json_decref(steal_pointer(&request->details));
    request_after_reload(request, start_exec);
    return 0;
}

/* This is for execs that have no job yet. The others are stopped through their jobs. */
static void on_session_interrupted(struct session *session)
{
    for (struct exec *each = execs; each; each = each->next)
        if (each->session == session)
            on_stop(each, "its session was interrupted");
}

/* Other commands end soon by themselves, and their callers are waiting for them. */
static void on_policy_reloaded(void)
{
    for (struct exec *each = execs; each; each = each->next) {
        if (!each->background || !each->launch_event)
            continue;
        const struct policy_profile *profile = session_profile(each->session, NULL);
        if (!profile || !profile->exec)
            on_stop(each, profile ? "its profile may no longer use exec" : "its profile is gone");
    }
}

static const struct field exec_fields[] = {
    {"session", FIELD_STRING},
    {"run", FIELD_STRING},
    {"argv", FIELD_STRINGS, true},
    {"cwd", FIELD_STRING},
    {"env", FIELD_OBJECT},
    {"stdin", FIELD_TEXT},
    {"stdin_base64", FIELD_STRING},
    {"timeout_seconds", FIELD_NUMBER},
    {"stdout_cap", FIELD_INTEGER},
    {"stderr_cap", FIELD_INTEGER},
    {"truncate", FIELD_BOOL},
    {"credentials", FIELD_STRINGS},
    {"stream", FIELD_BOOL},
    {"background", FIELD_BOOL},
    {"tty", FIELD_BOOL},
    {"columns", FIELD_INTEGER},
    {"rows", FIELD_INTEGER},
    {0},
};

static const struct operation operations[] = {
    {"exec", CALLER_ANY, exec_fields, handle_exec},
    {"exec.stdin", CALLER_ANY,
     (const struct field[]){
         {"exec", FIELD_NAME, true}, {"data", FIELD_STRING}, {"eof", FIELD_BOOL}, {0}},
     exec_handle_running},
    {"exec.resize", CALLER_ANY,
     (const struct field[]){{"exec", FIELD_NAME, true},
                            {"columns", FIELD_INTEGER, true},
                            {"rows", FIELD_INTEGER, true},
                            {0}},
     exec_handle_running},
    {"exec.abort", CALLER_ANY, (const struct field[]){{"exec", FIELD_NAME, true}, {0}},
     exec_handle_running, OPERATION_UNCOUNTED},
    {"exec.output", CALLER_ANY,
     (const struct field[]){{"exec", FIELD_NAME, true},
                            {"offset", FIELD_INTEGER},
                            {"wait_seconds", FIELD_NUMBER},
                            {0}},
     background_handle_output},
    {"exec.wait", CALLER_ANY,
     (const struct field[]){{"exec", FIELD_NAME, true}, {"timeout_seconds", FIELD_NUMBER}, {0}},
     background_handle_wait},
    {0},
};

const struct op_group exec_op_group = {
    .operations = operations,
    .features = (const char *const[]){"exec", "stream", "credentials", "background", NULL},
    .stop = backgrounds_stop,
    .session_interrupted = on_session_interrupted,
    .session_closed = backgrounds_session_closed,
    .run_closed = backgrounds_run_closed,
    .policy_reloaded = on_policy_reloaded,
};
