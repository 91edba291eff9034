
#include "sidecar/run/job.h"

#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "sidecar/approval/host_lists.h"
#include "sidecar/checkpoint/saving.h"
#include "sidecar/daemon_events.h"
#include "sidecar/lifetime.h"
#include "sidecar/reload/reload.h"
#include "sidecar/session/cached.h"
#include "sidecar/session/close.h"
#include "sidecar/session/flags.h"
#include "sidecar/session/pins.h"
#include "sidecar/session/view.h"
#include "sidecar/worker.h"

enum {
    HISTORY_ARGV_BYTES = 8192,
};

bool run_has_cli_job(const struct run *run)
{
    for (const struct job *job = run->session ? run->session->jobs : NULL; job; job = job->next)
        if (job->run == run && job->from_cli)
            return true;
    return false;
}

struct job *job_by_ancestors(const struct session *session, const int *pids, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (struct job *job = session->jobs; job; job = job->next)
            if (pids[i] > 0 && (job->ancestors[0] == pids[i] || job->ancestors[1] == pids[i]))
                return job;
    return NULL;
}

void job_deny(struct job *job, const struct sandbox_denial *denial)
{
    struct host_request wanted;
    bool is_host =
        strcmp(denial->action, "connect") == 0 && host_request_parse(denial->target, &wanted);
    enum host_verdict verdict = is_host ? host_lists_judge(job->run, &wanted) : HOST_UNLISTED;
    struct audit_record record = {.kind = verdict == HOST_ASK ? LOG_ASKED : LOG_DENIED,
                                  .action = denial->action,
                                  .path = denial->target,
                                  .detail = denial->reason,
                                  .hint = denial->hint};
    /* A record without a job is in the log, but among no command's denials. */
    session_record_for(job->session, verdict == HOST_QUIET ? NULL : job, &record);
}

void job_connected(struct job *job, const char *target)
{
    struct audit_record record = {.kind = LOG_READ, .action = "connect", .path = target};
    if (job->session->audit_reads || sidecar.policy->audit_reads)
        session_record_for(job->session, job, &record);
}

void job_requested(struct job *job, const char *path, const char *detail)
{
    struct audit_record record = {
        .kind = LOG_NOTE, .action = "http", .path = path, .detail = detail};
    session_record_for(job->session, job, &record);
}

void job_stop(struct job *job, const char *why)
{
    if (job->stopped)
        return;
    job->stopped = why;
    if (job->is_ready && job_is_live(job))
        job->options.stop(job->options.context, why);
}

const char *job_stop_code(const struct job *job)
{
    return lifetime.stopping       ? "unavailable"
           : job->session->closing ? "session_not_ready"
                                   : "exec_aborted";
}

/* A job that is told to stop may end at once, and take others with it. */
void jobs_stop(struct session *session, const struct run *only, const char *why)
{
    session_ref(session);
    for (struct job *job = session->jobs; job;) {
        bool matches = !job->stopped && (!only || job->run == only);
        if (matches)
            job_stop(job, why);
        job = matches ? session->jobs : job->next;
    }
    session_unref(session);
}

/* Whether the run has a job that is not over and (with `outer`) was not started from inside. */
static bool has_live_job(const struct run *run, bool outer)
{
    for (const struct job *job = run->session->jobs; job; job = job->next)
        if (job->run == run && job_is_live(job) && !(outer && job->options.nested))
            return true;
    return false;
}

void job_end(struct job *job)
{
    struct session *session = job->session;
    struct run *run = job->run;
    DL_DELETE(session->jobs, job);
    run->jobs--;
    if (run->jobs > 0 && !has_live_job(run, true))
        jobs_stop(session, run, "the command that started it has ended");
    session_restore_rules(session);
    run_remove_if_unused(run);
    views_start_idle_timer(session);
    session_release_views(session, &job->views);
    session_close_if_unused(session);
    lifetime_touch();

    policy_unref(job->plan.policy);
    free((void *)job->plan.allow);
    grant_free(&job->grant);
    json_decref(job->command);
    denials_free(job->denials);
    free(job->io_notice);
    free(job->first_path);
    free(job->notice);
    free(job->unsaved);
    free(job);
    run_unref(run);
    session_unref(session);
}

static void record_command(struct job *job, enum log_kind kind, const char *action)
{
    if (job->options.kind != JOB_COMMAND)
        return;
    /* In ASCII, so that no argument can drive the terminal of whoever reads `history`. */
    autofree char *line = json_dumps(job->command, JSON_COMPACT | JSON_ENSURE_ASCII);
    struct audit_record record = {.kind = kind, .action = action, .detail = line};
    if (line)
        session_record_for(job->session, job, &record);
}

static json_t *report_of(const struct job *job)
{
    json_t *report = denials_describe(job->denials);
    if (job->unsaved)
        json_object_set_new(report, "checkpoint_error", json_text(job->unsaved));
    return report;
}

static void deliver(void *context)
{
    struct job *job = context;
    bool ends = !job->from_cli;
    record_command(job, LOG_EXIT, "exit");
    autojson json_t *result = report_of(job);
    if (job->done)
        job->done(job->done_context, result);
    if (ends)
        job_end(job);
}

static void after_saving(void *job)
{
    daemon_events_after_flush(deliver, job);
}

void job_finish(struct job *job, int exit_code, const char *reason,
                void (*done)(void *context, json_t *report), void *context)
{
    job->finished = true;
    json_object_update_new(job->command, json_pack("{si so sI}", "exit_code", exit_code, "reason",
                                                   json_text(reason), "duration_ms",
                                                   (json_int_t)(clock_wall_ms() - job->began_ms)));
    job->done = done;
    job->done_context = context;
    saving_after_job(job, after_saving);
}

/* Keeps only the start of the command line, which may have a megabyte, for the log. */
static json_t *shorten(json_t *argv)
{
    json_t *kept = json_array();
    size_t room = HISTORY_ARGV_BYTES;
    for (size_t i = 0; i < json_array_size(argv); i++) {
        json_t *word = json_array_get(argv, i);
        const char *text = json_string_value(word);
        size_t length = json_string_length(word);
        if (length + 3 <= room) {
            room -= length + 3;
            json_array_append(kept, word);
            continue;
        }
        for (length = length < room ? length : room; length && (text[length] & 0xc0) == 0x80;)
            length--;
        json_array_append_new(kept, json_sprintf("%.*s...", (int)length, text ? text : ""));
        break;
    }
    return kept;
}

struct job *job_adopt(const struct job_options *options, int64_t began_ms, struct error *err)
{
    struct job *job = calloc(1, sizeof *job);
    struct denials *denials = denials_new();
    json_t *command = json_pack("{ss ss* so sI}", "run", options->run->name, "id", options->id,
                                "argv", shorten(options->argv), "time_ms", (json_int_t)began_ms);
    if (!job || !denials || !command) {
        free(job);
        denials_free(denials);
        json_decref(command);
        out_of_memory(err);
        return NULL;
    }
    *job = (struct job){.session = session_ref(options->session),
                        .run = run_ref(options->run),
                        .options = *options,
                        .command = command,
                        .began_ms = began_ms,
                        .denials = denials,
                        .wants_pin = options->session->wants_pin};
    DL_APPEND(job->session->jobs, job);
    job->run->jobs++;
    return job;
}

static void fail_to_start(struct job *job, const struct error *err)
{
    job->finished = true;
    job->from_cli = false;
    job->options.ready(job->options.context, err);
    job_end(job);
}

static int check_stopped(const struct job *job, struct error *err)
{
    if (!job->stopped)
        return 0;
    return error_code(err, job_stop_code(job), "the %s did not start: %s",
                      job->options.kind == JOB_COMMAND ? "command" : "request", job->stopped);
}

static int fill_plan(struct job *job, struct error *err)
{
    struct session *session = job->session;
    const struct policy_profile *profile = session_profile(session, err);
    if (!profile || grant_decode(&job->grant, job->run->grant, err) < 0)
        return -EINVAL;
    const char *first = session_first_path(session);
    if (first && !(job->first_path = strdup(first)))
        return out_of_memory(err);
    job->plan = (struct plan){
        .policy = policy_ref(sidecar.policy),
        .profile = profile,
        .workspace = sidecar.workspace.dir,
        .session_id = session->id,
        .session = session->name,
        .run = job->run->name,
        .run_id = job->run->id,
        .views = &job->views,
        .first_mount = job->first_path,
        .extras = job->grant.extras,
        .extra_count = job->grant.extra_count,
        .network = job->grant.has_network ? job->grant.network : profile->network,
        .presets = job->grant.presets,
        .publish = job->grant.publish,
        .grant = &job->grant,
        .tmp = job->grant.tmp,
    };
    return plan_set_allow(&job->plan, session->allow) < 0 ? out_of_memory(err) : 0;
}

static void sync_session(void *context)
{
    struct job *job = context;
    struct daemon_client *daemon = worker_daemon(&job->failure);
    if (daemon && daemon_sync(daemon, job->plan.session_id, &job->failure) == 0)
        job->failure.number = 0;
}

static void become_ready(void *context)
{
    struct job *job = context;
    struct error *err = &job->failure;
    if (check_stopped(job, err) < 0 || fill_plan(job, err) < 0 || host_lists_begin(job, err) < 0) {
        fail_to_start(job, err);
        return;
    }
    job->is_ready = true;
    record_command(job, LOG_COMMAND, job->from_cli ? "run" : "exec");
    job->options.ready(job->options.context, NULL);
}

static void after_sync(void *context)
{
    struct job *job = context;
    if (job->failure.number)
        fail_to_start(job, &job->failure);
    else
        saving_before_job(job, become_ready);
}

static void after_pins(void *context, const char *notice, const struct error *problem)
{
    struct job *job = context;
    job->notice = notice ? strdup(notice) : NULL;
    if (problem)
        fail_to_start(job, problem);
    else
        worker_submit(sync_session, after_sync, job);
}

static void after_views(void *context, const struct error *problem)
{
    struct job *job = context;
    job->plan.session_id = job->session->id;
    if (problem)
        fail_to_start(job, problem);
    else
        pins_prepare(job->session, job->wants_pin, job->options.request, after_pins, job);
}

static void after_reload(void *context, json_t *holders UNUSED, const struct error *problem)
{
    struct job *job = context;
    struct session *session = job->session;
    struct error err;
    if (problem)
        fail_to_start(job, problem);
    else if (check_stopped(job, &err) < 0 || !session_profile(session, &err) ||
             audit_check(sidecar.audit, session->id, session->name, session_audit_limit(session),
                         &err) < 0 ||
             run_register(job->run, &err) < 0 || cached_choose(job, &err) < 0)
        fail_to_start(job, &err);
    else if (job->foreign)
        after_views(job, NULL);
    else
        session_acquire_views(session, &job->views, after_views, job);
}

static void prepare(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct job *job = context;
    if (job->from_cli)
        after_reload(job, NULL, NULL);
    else
        reload_policy(true, after_reload, job);
}

static int check_target(const struct job_options *options, struct error *err)
{
    if (lifetime.stopping)
        return error_code(err, "unavailable", "the workspace is stopping");
    if (options->session->closing)
        return error_code(err, "session_not_ready", "session %s is closing",
                          options->session->name);
    const struct run *run = options->run;
    if (run && run->session != options->session)
        return error_code(err, "binding_conflict", "run %s is not bound to session %s", run->name,
                          options->session->name);
    if (run && (run->closing || (options->nested && !has_live_job(run, true))))
        return error_code(err, "run_not_found", "run %s has ended", run->name);
    return 0;
}

struct job *job_begin(const struct job_options *given, struct error *err)
{
    struct job_options options = *given;
    if (check_target(&options, err) < 0 ||
        (!options.run && !(options.run = run_create_transient(options.session, err))))
        return NULL;
    struct run *run = options.run;
    if (!has_live_job(run, false)) {
        json_decref(run->grant);
        run->grant = grant_encode(&(struct grant){.tmp = options.tmp});
    }
    struct job *job = job_adopt(&options, clock_wall_ms(), err);
    if (job && run->grant && event_base_once(sidecar.loop, -1, EV_TIMEOUT, prepare, job, NULL) == 0)
        return job;
    out_of_memory(err);
    if (job)
        job_end(job);
    else
        run_remove_if_unused(run);
    return NULL;
}
