/*
 * The operations behind `sbxfs run` (client_run.h), which launches its sandbox itself. Its job is
 * held by that process and by the sandbox, and lasts until both have let go. Both are stored by
 * process id and start time, so that a later sidecar can take the job over.
 */
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <utlist.h>

#include "sidecar/mounts.h"
#include "sidecar/state.h"

enum party {
    CLIENT,
    SANDBOX,
    PARTIES,
};

struct hold {
    struct job *job;
    struct caller *caller;        /* the client's connection, while there is one */
    struct request *request;      /* run.begin or run.finish, while it is under way */
    struct event *alive[PARTIES]; /* on a pidfd. The client's is needed only without `caller`. */
    json_t *record;               /* what the store has */
    uint64_t namespace;
    bool finishing;
    struct hold *prev, *next;
};

static const char *const party_keys[PARTIES] = {"client", "sandbox"};
static struct hold *holds;

static void unwatch(struct hold *hold, enum party party)
{
    struct event *event = steal_pointer(&hold->alive[party]);
    if (event) {
        autoclose int fd = event_get_fd(event);
        event_free(event);
    }
}

static void hold_free(struct hold *hold)
{
    unwatch(hold, CLIENT);
    unwatch(hold, SANDBOX);
    DL_DELETE(holds, hold);
    json_decref(hold->record);
    free(hold);
}

static void settle(struct hold *hold);

static void after_loss(void *context, json_t *report)
{
    (void)report;
    struct hold *hold = context;
    hold->finishing = false;
    settle(hold);
}

static void settle(struct hold *hold)
{
    if (hold->caller || hold->request || hold->finishing || hold->alive[CLIENT] ||
        hold->alive[SANDBOX])
        return;
    struct job *job = hold->job;
    if (!job->concluded) {
        hold->finishing = true;
        job_finish(job, -1, "lost", after_loss, hold);
        return;
    }
    hold_free(hold);
    job_end(job);
}

static void on_death(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct hold *hold = context;
    unwatch(hold,
            hold->alive[CLIENT] && event_get_fd(hold->alive[CLIENT]) == fd ? CLIENT : SANDBOX);
    settle(hold);
}

/* Takes over `pidfd`. */
static void watch(struct hold *hold, enum party party, int pidfd)
{
    unwatch(hold, party);
    if (!(hold->alive[party] = event_new(sidecar.loop, pidfd, EV_READ, on_death, hold)))
        close(pidfd);
    else if (event_add(hold->alive[party], NULL) < 0)
        unwatch(hold, party);
}

static void save(const struct hold *hold)
{
    struct error err;
    if (store_run(sidecar.store, &err, "UPDATE runs SET held = ? WHERE id = ?", "ji", hold->record,
                  hold->job->run->id) < 0)
        report("%s", err.message);
}

static void note_process(struct hold *hold, enum party party, pid_t pid)
{
    pid_t parent;
    uint64_t started;
    if (pid <= 0 || process_inspect(pid, &parent, &started) < 0)
        return;
    hold->job->ancestors[party] = pid;
    json_object_set_new(hold->record, party_keys[party],
                        json_pack("[iI]", (int)pid, (json_int_t)started));
}

static void stop(void *context, const char *why)
{
    (void)why;
    const struct hold *hold = context;
    if (hold->alive[SANDBOX])
        syscall(SYS_pidfd_send_signal, event_get_fd(hold->alive[SANDBOX]), SIGTERM, NULL, 0);
}

static void on_ready(void *context, const struct error *err)
{
    struct hold *hold = context;
    struct job *job = hold->job;
    struct request *request = steal_pointer(&hold->request);
    if (err) {
        hold_free(hold);
        request_refuse(request, err);
        return;
    }
    json_object_update_new(hold->record,
                           json_pack("{sO sO sI}", "argv", json_object_get(job->command, "argv"),
                                     "grant", job->run->grant, "time", (json_int_t)job->began_ms));
    if (hold->caller)
        note_process(hold, CLIENT, hold->caller->pid);
    save(hold);
    request_reply(request,
                  json_pack("{ss sI ss ss ss? so}", "session", job->session->name, "session_id",
                            (json_int_t)job->session->id, "profile", job->session->profile, "run",
                            job->run->name, "view", view_name(job->session, hold->namespace),
                            "first", grant_encode_path(job->plan.first_mount)));
    settle(hold);
}

static struct hold *hold_new(void)
{
    struct hold *hold = calloc(1, sizeof *hold);
    if (hold)
        DL_APPEND(holds, hold);
    return hold;
}

static int turn_on_learning(struct session *session, struct error *err)
{
    if (session->audit_reads)
        return 0;
    session->audit_reads = true;
    session->fresh = false; /* `learn` needs it afterwards */
    int result = session_save(session, err);
    return result < 0 ? result : session_announce(session, err);
}

static int begin_job(struct request *request, struct session *session, struct error *err)
{
    if (request_bool(request, "learn") && turn_on_learning(session, err) < 0)
        return -EIO;
    struct hold *hold = hold_new();
    if (!hold)
        return out_of_memory(err);
    struct job_options options = {.session = session,
                                  .argv = request_get(request, "argv"),
                                  .context = hold,
                                  .ready = on_ready,
                                  .stop = stop};
    struct job *job = hold->job = job_begin(&options, err);
    if (!job) {
        hold_free(hold);
        return -EIO;
    }
    hold->caller = request->caller;
    hold->request = request;
    hold->record = json_object();
    hold->namespace = (uint64_t)request_integer(request, "namespace", 0);
    job->held = true;
    job->foreign = hold->namespace != mounts_namespace();
    json_decref(job->run->grant);
    job->run->grant = json_incref(request_get(request, "grant"));
    return 0;
}

static int begin(struct request *request, struct error *err)
{
    struct session *session = session_open_requested(request, true, err);
    if (!session)
        return -EINVAL;
    int result = begin_job(request, session_ref(session), err);
    session_settle(session);
    session_unref(session);
    return result;
}

static int handle_begin(struct request *request, struct error *err)
{
    (void)err;
    request_after_reload(request, begin);
    return 0;
}

static struct hold *find_hold(struct request *request, struct error *err)
{
    const char *name = request_string(request, "run");
    for (struct hold *hold = holds; hold; hold = hold->next) {
        if (hold->job->is_ready && !hold->job->concluded &&
            strcmp(hold->job->run->name, name) == 0) {
            hold->caller = request->caller;
            unwatch(hold, CLIENT);
            return hold;
        }
    }
    error_code(err, "run_not_found", "run %s has ended", name);
    return NULL;
}

static int handle_mount(struct request *request, struct error *err)
{
    struct hold *hold = find_hold(request, err);
    if (!hold || view_attach(hold->job->session, request_string(request, "view"), hold->namespace,
                             false, request->fd, err) < 0)
        return -EINVAL;
    request_conclude(request, NULL);
    return 0;
}

static int handle_started(struct request *request, struct error *err)
{
    struct hold *hold = find_hold(request, err);
    if (!hold || request->fd < 0)
        return hold ? error_code(err, "invalid_request", "run.started needs a pidfd") : -EINVAL;
    note_process(hold, SANDBOX, process_of(request->fd));
    save(hold);
    watch(hold, SANDBOX, steal_fd(&request->fd));
    if (hold->job->stopped)
        stop(hold, hold->job->stopped);
    request_conclude(request, NULL);
    return 0;
}

static int handle_record(struct request *request, struct error *err)
{
    struct hold *hold = find_hold(request, err);
    if (!hold)
        return -EINVAL;
    const char *reason = request_string(request, "reason");
    const char *target = request_string(request, "target");
    if (reason)
        job_deny(hold->job, request_string(request, "action"), target, reason);
    else
        job_connected(hold->job, target);
    request_conclude(request, NULL);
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
    struct hold *hold = context;
    struct request *request = steal_pointer(&hold->request);
    struct session *session = session_ref(hold->job->session);
    bool lingers = request_bool(request, "lingers") && hold->alive[SANDBOX];
    bool spent = !lingers && session_is_spent(session, hold->job->run);
    json_t *result = request->context = json_copy(report);
    json_object_set_new(result, "stopped", json_text(hold->job->stopped));
    if (session->fresh && session->draft)
        json_object_set_new(result, "draft", json_string(session->name));
    if (!spent)
        request_reply(request, result);

    hold->finishing = false;
    hold->caller = NULL;
    if (lingers) {
        json_object_del(hold->record, party_keys[CLIENT]);
        json_object_set_new(hold->record, "concluded", json_true());
        save(hold);
    } else {
        unwatch(hold, SANDBOX);
    }
    settle(hold);
    if (spent)
        session_close(session, false, after_close, request);
    session_unref(session);
}

static int handle_finish(struct request *request, struct error *err)
{
    struct hold *hold = find_hold(request, err);
    if (!hold)
        return -EINVAL;
    hold->request = request;
    hold->finishing = true;
    job_finish(hold->job, (int)request_integer(request, "exit_code", -1),
               request_string(request, "reason"), after_finish, hold);
    return 0;
}

static void on_caller_closed(struct caller *caller)
{
    for (struct hold *hold = holds; hold;) {
        if (hold->caller != caller) {
            hold = hold->next;
            continue;
        }
        hold->caller = NULL;
        settle(hold);
        hold = holds;
    }
}

static void find_process(struct hold *hold, enum party party)
{
    const json_t *process = json_object_get(hold->record, party_keys[party]);
    pid_t pid = (pid_t)json_integer_value(json_array_get(process, 0)), parent;
    uint64_t started;
    autoclose int pidfd = pid > 0 ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    if (pidfd >= 0 && process_inspect(pid, &parent, &started) == 0 &&
        started == (uint64_t)json_integer_value(json_array_get(process, 1))) {
        hold->job->ancestors[party] = pid;
        watch(hold, party, steal_fd(&pidfd));
    }
}

static int add_denial(void *job, const struct audit_record *record)
{
    job_add_denial(job, record);
    return 0;
}

static int take_over(struct run *run, json_t *record, struct error *err)
{
    struct hold *hold = hold_new();
    if (!hold)
        return out_of_memory(err);
    hold->record = json_incref(record);
    struct job_options options = {.session = run->session,
                                  .run = run,
                                  .argv = json_object_get(record, "argv"),
                                  .context = hold,
                                  .stop = stop};
    struct job *job = hold->job =
        job_adopt(&options, json_integer_value(json_object_get(record, "time")), err);
    if (!job)
        return -ENOMEM;
    job->held = job->is_ready = true;
    job->concluded = json_is_true(json_object_get(record, "concluded"));
    run->grant = json_incref(json_object_get(record, "grant"));
    /* Under a new daemon the sandbox has lost its files, and has ended or is about to. */
    if (!lifetime.takeover)
        return 0;
    find_process(hold, CLIENT);
    find_process(hold, SANDBOX);
    struct audit_filter filter = {.session = run->session->id,
                                  .run = run->name,
                                  .kinds = LOG_BIT(LOG_DENIED) | LOG_BIT(LOG_ASKED),
                                  .limit = 1000,
                                  .latest = true};
    return audit_each(sidecar.audit, &filter, add_denial, job, err);
}

/* Finishes what the last sidecar left. The other families must have started, for their hooks. */
static void recover(void *unused)
{
    (void)unused;
    for (struct hold *hold = holds, *next; hold; hold = next) {
        next = hold->next;
        if (hold->job->run->closing)
            job_stop(hold->job, "its run was closed");
        settle(hold);
    }
    for (struct run *run = run_next(NULL), *next; run; run = next) {
        next = run_next(run);
        run_settle(run);
    }
    for (struct session *session = session_next(NULL), *next; session; session = next) {
        next = session_next(session);
        if (session->closing)
            session_close(session, true, NULL, NULL);
        else
            session_settle(session);
    }
}

static int start(struct error *err)
{
    int more = runs_load(err);
    if (more < 0)
        return more;
    autorows sqlite3_stmt *rows =
        store_query(sidecar.store, err, "SELECT id, held FROM runs WHERE held IS NOT NULL", "");
    while ((more = store_next(rows, err)) > 0) {
        struct run *run = run_by_id((uint64_t)sqlite3_column_int64(rows, 0));
        autojson json_t *record = store_json(rows, 1);
        if (run && run->session && record && (more = take_over(run, record, err)) < 0)
            return more;
    }
    return more < 0 ? more : sidecar_defer(recover, NULL) < 0 ? out_of_memory(err) : 0;
}

#define RUN_FIELD                                                                                  \
    {                                                                                              \
        "run", FIELD_NAME, true                                                                    \
    }

static const struct field begin_fields[] = {
    {"session", FIELD_STRING},
    {"profile", FIELD_STRING},
    {"allow", FIELD_STRINGS},
    {"draft", FIELD_BOOL},
    {"learn", FIELD_BOOL},
    {"grant", FIELD_OBJECT, true},
    {"argv", FIELD_STRINGS, true},
    {"namespace", FIELD_INTEGER, true},
    {NULL},
};
static const struct field mount_fields[] = {RUN_FIELD, {"view", FIELD_NAME, true}, {NULL}};
static const struct field started_fields[] = {RUN_FIELD, {NULL}};
static const struct field record_fields[] = {
    RUN_FIELD,
    {"action", FIELD_STRING, true},
    {"target", FIELD_STRING, true},
    {"reason", FIELD_STRING},
    {NULL},
};
static const struct field finish_fields[] = {
    RUN_FIELD,
    {"exit_code", FIELD_INTEGER, true},
    {"reason", FIELD_NAME, true},
    {"lingers", FIELD_BOOL},
    {NULL},
};

static const struct operation operations[] = {
    {"run.begin", CALLER_OWNER, begin_fields, handle_begin, OPERATION_INTERNAL},
    {"run.mount", CALLER_OWNER, mount_fields, handle_mount, OPERATION_INTERNAL},
    {"run.started", CALLER_OWNER, started_fields, handle_started, OPERATION_INTERNAL},
    {"run.record", CALLER_OWNER, record_fields, handle_record, OPERATION_INTERNAL},
    {"run.finish", CALLER_OWNER, finish_fields, handle_finish, OPERATION_INTERNAL},
    {NULL},
};

const struct family run_family = {
    .name = "run",
    .operations = operations,
    .start = start,
    .caller_closed = on_caller_closed,
};
