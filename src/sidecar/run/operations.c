/* The operations behind `sbxfs run` (client_run.h), which launches its sandbox itself. */
#include "base/path.h"
#include "ipc/mounts.h"
#include "sandbox/credentials.h"
#include "sidecar/lifetime.h"
#include "sidecar/process.h"
#include "sidecar/run/cli_job.h"
#include "sidecar/session/cached.h"
#include "sidecar/session/close.h"
#include "sidecar/session/flags.h"
#include "sidecar/session/view.h"

/* A name that is one letter off a draft's makes a session whose changes reach the real files. */
static char *warn_of_typo(const struct session *made)
{
    const struct session *nearest = NULL;
    for (struct session *each = session_next(NULL); each; each = session_next(each))
        if (each->draft && !each->closing && !*each->client &&
            (!nearest ||
             text_distance(made->name, each->name) <= text_distance(made->name, nearest->name)))
            nearest = each;
    if (!nearest || made->draft)
        return NULL;
    return text_format("session %s is new and has no draft, so it writes to the real files; did "
                       "you mean the draft %s?",
                       made->name, nearest->name);
}

static void on_ready(void *context, const struct error *err)
{
    struct cli_job *cli = context;
    struct job *job = cli->job;
    struct request *request = steal_pointer(&cli->request);
    if (err) {
        cli_job_free(cli);
        request_refuse(request, err);
        return;
    }
    json_object_update_new(cli->record,
                           json_pack("{sO sO sI}", "argv", json_object_get(job->command, "argv"),
                                     "grant", job->run->grant, "time", (json_int_t)job->began_ms));
    if (cli->caller)
        cli_job_note_process(cli, PROCESS_CLI, cli->caller->pid);
    cli_job_save(cli);
    autofree char *warning = cli->made_session ? warn_of_typo(job->session) : NULL;
    json_t *cached_parts = job->views.cached_parts;
    request_reply(request,
                  json_pack("{ss sI ss ss sI ss? ss* sO* so sO? so so ss*}", "session",
                            job->session->name, "session_id", (json_int_t)job->session->id,
                            "profile", job->session->profile, "run", job->run->name, "run_id",
                            (json_int_t)job->run->id, "view",
                            view_name(job->session, cli->namespace, false), "cached_view",
                            cached_parts ? path_name(job->views.cached) : NULL, "cached_parts",
                            cached_parts, "first", grant_encode_path(job->plan.first_mount),
                            "allow", job->session->allow, "notice", json_text(job->notice),
                            "io_notice", json_text(job->io_notice), "terminal_notice", warning));
    cli_job_end_if_unused(cli);
}

static int turn_on_learning(struct session *session, struct error *err)
{
    if (session->audit_reads)
        return 0;
    session->audit_reads = true;
    session->transient = false; /* `learn` needs it afterwards */
    int result = session_save(session, err);
    return result < 0 ? result : session_register(session, err);
}

static int begin_job(struct request *request, struct session *session, bool is_new,
                     enum io_request io, struct error *err)
{
    if (request_bool(request, "learn") && turn_on_learning(session, err) < 0)
        return -EIO;
    struct cli_job *cli = cli_job_new();
    if (!cli)
        return out_of_memory(err);
    struct job_options options = {.session = session,
                                  .argv = request_get(request, "argv"),
                                  .io = io,
                                  .request = request,
                                  .context = cli,
                                  .ready = on_ready,
                                  .stop = cli_job_stop};
    struct job *job = cli->job = job_begin(&options, err);
    if (!job) {
        cli_job_free(cli);
        return -EIO;
    }
    cli->caller = request->caller;
    cli->request = request;
    cli->made_session = is_new;
    cli->record = json_object();
    cli->namespace = (uint64_t)request_integer(request, "namespace", 0);
    job->from_cli = job->run->from_cli = true;
    job->foreign = cli->namespace != mounts_namespace();
    json_decref(job->run->grant);
    job->run->grant = json_incref(request_get(request, "grant"));
    return 0;
}

/* The command cannot share its session with one that has other rules. */
static struct session *open_apart(struct request *request, const struct session *busy,
                                  struct error *err)
{
    if (!request_string(request, "session") && !request_get(request, "save"))
        return session_open_fresh(request, err);
    error_code(err, "session_conflict",
               "session %s is in use with other rules from --hide, --show or --with; give the same "
               "flags, wait until its commands and mounts have ended, or choose another session",
               busy->name);
    return NULL;
}

static int handle_begin(struct request *request, struct error *err)
{
    json_t *rules = request_get(request, "rules"), *save = request_get(request, "save");
    const struct session *known = session_peek_requested(request);
    autojson json_t *defaults = session_default_flags(save ? NULL : known);
    if (!json_equal(defaults, request_get(request, "defaults"))) {
        request_reply(request, json_pack("{sO}", "defaults", defaults));
        return 0;
    }
    bool is_apart = known && session_has_other_rules(known, rules);
    enum io_request io;
    if (io_request_parse(request_string(request, "io"), &io) < 0)
        return error_code(err, "invalid_request", "\"io\" has an unknown value");
    if (cached_check_run(request, io, is_apart ? NULL : known, err) < 0)
        return -EINVAL;
    struct session *session =
        is_apart ? open_apart(request, known, err) : session_open_requested(request, true, err);
    if (!session)
        return -EINVAL;
    session_ref(session);
    int result =
        session_set_rules(session, rules, save, err)
            ?: begin_job(request, session, !known && request_string(request, "session"), io, err);
    session_restore_rules(session);
    session_close_if_unused(session);
    session_unref(session);
    return result;
}

static int handle_mount(struct request *request, struct error *err)
{
    struct cli_job *cli = cli_job_find(request, err);
    if (!cli || view_attach(cli->job->session, request_string(request, "view"), cli->namespace, 0,
                            request->fd, err) < 0)
        return -EINVAL;
    request_complete(request, NULL);
    return 0;
}

static int handle_started(struct request *request, struct error *err)
{
    struct cli_job *cli = cli_job_find(request, err);
    if (!cli || request->fd < 0)
        return cli ? error_code(err, "invalid_request", "run.started needs a pidfd") : -EINVAL;
    cli_job_note_process(cli, PROCESS_SANDBOX, process_of(request->fd));
    cli_job_save(cli);
    cli_job_watch(cli, PROCESS_SANDBOX, steal_fd(&request->fd));
    if (cli->job->stopped)
        cli_job_stop(cli, cli->job->stopped);
    request_complete(request, NULL);
    return 0;
}

static int handle_record(struct request *request, struct error *err)
{
    struct cli_job *cli = cli_job_find(request, err);
    if (!cli)
        return -EINVAL;
    const char *reason = request_string(request, "reason");
    const char *target = request_string(request, "target");
    if (reason)
        job_deny(cli->job, &(struct sandbox_denial){request_string(request, "action"), target,
                                                    reason, request_string(request, "hint")});
    else
        job_connected(cli->job, target);
    request_complete(request, NULL);
    return 0;
}

static int handle_requested(struct request *request, struct error *err)
{
    struct cli_job *cli = cli_job_find(request, err);
    if (!cli)
        return -EINVAL;
    job_requested(cli->job, request_string(request, "path"), request_string(request, "detail"));
    request_complete(request, NULL);
    return 0;
}

/* A later sidecar has no values, but still knows what to keep out of the run's execs. */
static int handle_credentials(struct request *request, struct error *err)
{
    struct cli_job *cli = cli_job_find(request, err);
    if (!cli)
        return -EINVAL;
    struct launch_list *list = &cli->job->run->credentials;
    if (!list->count && launch_credentials_decode(list, request_get(request, "credentials")) < 0)
        return out_of_memory(err);
    json_object_set_new(cli->record, "credentials", launch_credentials_encode(list, false));
    cli_job_save(cli);
    request_complete(request, NULL);
    return 0;
}

static void after_close(void *context, const struct error *err)
{
    struct request *request = context;
    json_t *result = request->context;
    if (!err)
        json_object_del(result, "draft");
    request_reply(request, result);
}

static void after_finish(void *context, json_t *report)
{
    struct cli_job *cli = context;
    struct request *request = steal_pointer(&cli->request);
    struct session *session = session_ref(cli->job->session);
    bool lingers = request_bool(request, "lingers") && cli->alive[PROCESS_SANDBOX];
    bool disposable = !lingers && session_is_disposable(session, cli->job->run);
    json_t *result = request->context = json_copy(report);
    json_object_set_new(result, "stopped",
                        json_text(lifetime.lost_daemon ? NULL : cli->job->stopped));
    if (session->transient && session->draft)
        json_object_set_new(result, "draft", json_string(session->name));
    /* Once the run is gone, a later sidecar could not repeat the report. */
    if (disposable)
        request_event(request, "report", json_pack("{sO}", "report", result));
    else
        request_reply(request, result);

    cli_job_finished(cli, lingers);
    if (disposable)
        session_close(session, false, after_close, request);
    session_unref(session);
}

static int handle_finish(struct request *request, struct error *err)
{
    struct cli_job *cli = cli_job_find(request, err);
    if (!cli)
        return -EINVAL;
    cli->request = request;
    cli->finishing = true;
    cli->job->finisher = request;
    cli->job->lingers = request_bool(request, "lingers");
    job_finish(cli->job, (int)request_integer(request, "exit_code", -1),
               request_string(request, "reason"), after_finish, cli);
    return 0;
}

static const struct field begin_fields[] = {
    {"session", FIELD_STRING},
    {"profile", FIELD_STRING},
    {"allow", FIELD_STRINGS},
    {"draft", FIELD_BOOL},
    {"pin", FIELD_BOOL},
    {"learn", FIELD_BOOL},
    {"io", FIELD_NAME},
    {"defaults", FIELD_STRINGS, true},
    {"save", FIELD_STRINGS},
    {"rules", FIELD_OBJECT},
    {"grant", FIELD_OBJECT, true},
    {"argv", FIELD_STRINGS, true},
    {"namespace", FIELD_INTEGER, true},
    {NULL},
};
static const struct field mount_fields[] = {
    {"run", FIELD_NAME, true}, {"view", FIELD_NAME, true}, {NULL}};
static const struct field started_fields[] = {{"run", FIELD_NAME, true}, {NULL}};
static const struct field record_fields[] = {
    {"run", FIELD_NAME, true}, {"action", FIELD_STRING, true}, {"target", FIELD_STRING, true},
    {"reason", FIELD_STRING},  {"hint", FIELD_STRING},         {NULL},
};
static const struct field requested_fields[] = {
    {"run", FIELD_NAME, true}, {"path", FIELD_STRING}, {"detail", FIELD_STRING}, {NULL}};
static const struct field credentials_fields[] = {
    {"run", FIELD_NAME, true}, {"credentials", FIELD_STRINGS, true}, {NULL}};
static const struct field finish_fields[] = {
    {"run", FIELD_NAME, true},
    {"exit_code", FIELD_INTEGER, true},
    {"reason", FIELD_NAME, true},
    {"lingers", FIELD_BOOL},
    {NULL},
};

static const struct operation operations[] = {
    {"run.begin", CALLER_OWNER, begin_fields, handle_begin,
     OPERATION_INTERNAL | OPERATION_AFTER_RELOAD},
    {"run.mount", CALLER_OWNER, mount_fields, handle_mount, OPERATION_INTERNAL},
    {"run.started", CALLER_OWNER, started_fields, handle_started, OPERATION_INTERNAL},
    {"run.record", CALLER_OWNER, record_fields, handle_record, OPERATION_INTERNAL},
    {"run.requested", CALLER_OWNER, requested_fields, handle_requested, OPERATION_INTERNAL},
    {"run.credentials", CALLER_OWNER, credentials_fields, handle_credentials, OPERATION_INTERNAL},
    {"run.finish", CALLER_OWNER, finish_fields, handle_finish, OPERATION_INTERNAL},
    {NULL},
};

const struct op_group run_op_group = {
    .operations = operations,
    .start = cli_jobs_start,
    .caller_closed = cli_jobs_caller_closed,
};
