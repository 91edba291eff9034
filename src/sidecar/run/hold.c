#include "sidecar/run/hold.h"

#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <utlist.h>

enum {
    PATIENCE_SECONDS = 2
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

void hold_free(struct hold *hold)
{
    unwatch(hold, CLIENT);
    unwatch(hold, SANDBOX);
    if (hold->impatience)
        event_free(hold->impatience);
    DL_DELETE(holds, hold);
    json_decref(hold->record);
    free(hold);
}

static void after_loss(void *context, json_t *report)
{
    (void)report;
    struct hold *hold = context;
    hold->finishing = false;
    hold_settle(hold);
}

void hold_settle(struct hold *hold)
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
    hold_settle(hold);
}

void hold_watch(struct hold *hold, enum party party, int pidfd)
{
    unwatch(hold, party);
    if (!(hold->alive[party] = event_new(sidecar.loop, pidfd, EV_READ, on_death, hold)))
        close(pidfd);
    else if (event_add(hold->alive[party], NULL) < 0)
        unwatch(hold, party);
}

void hold_save(const struct hold *hold)
{
    struct error err;
    if (store_run(sidecar.store, &err, "UPDATE runs SET held = ? WHERE id = ?", "ji", hold->record,
                  hold->job->run->id) < 0)
        report("%s", err.message);
}

void hold_note_process(struct hold *hold, enum party party, pid_t pid)
{
    pid_t parent;
    uint64_t started;
    if (pid <= 0 || process_inspect(pid, &parent, &started) < 0)
        return;
    hold->job->ancestors[party] = pid;
    json_object_set_new(hold->record, party_keys[party],
                        json_pack("[iI]", (int)pid, (json_int_t)started));
}

/* A client that is suspended must not keep a close waiting once its sandbox is gone. */
static void on_impatience(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct hold *hold = context;
    if (hold->alive[SANDBOX] || !(hold->job->session->closing || hold->job->run->closing))
        return;
    hold->caller = NULL;
    unwatch(hold, CLIENT);
    hold_settle(hold);
}

void hold_stop(void *context, const char *why)
{
    (void)why;
    struct hold *hold = context;
    if (!hold->impatience &&
        (hold->impatience = event_new(sidecar.loop, -1, EV_PERSIST, on_impatience, hold)))
        event_add(hold->impatience, &(struct timeval){.tv_sec = PATIENCE_SECONDS});
    /* A sandbox sees the daemon's death by itself, and only then reports it as the cause. */
    if (hold->alive[SANDBOX] && !lifetime.lost_daemon)
        syscall(SYS_pidfd_send_signal, event_get_fd(hold->alive[SANDBOX]), SIGTERM, NULL, 0);
}

struct hold *hold_new(void)
{
    struct hold *hold = calloc(1, sizeof *hold);
    if (hold)
        DL_APPEND(holds, hold);
    return hold;
}

struct hold *hold_find(struct request *request, struct error *err)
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

void hold_conclude(struct hold *hold, bool lingers)
{
    hold->finishing = false;
    hold->caller = NULL;
    if (lingers) {
        json_object_del(hold->record, party_keys[CLIENT]);
        json_object_set_new(hold->record, "concluded", json_true());
        hold_save(hold);
    } else {
        unwatch(hold, SANDBOX);
    }
    hold_settle(hold);
}

void holds_lose_caller(struct caller *caller)
{
    for (struct hold *hold = holds; hold;) {
        if (hold->caller != caller) {
            hold = hold->next;
            continue;
        }
        hold->caller = NULL;
        hold_settle(hold);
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
        hold_watch(hold, party, steal_fd(&pidfd));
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
                                  .stop = hold_stop};
    struct job *job = hold->job =
        job_adopt(&options, json_integer_value(json_object_get(record, "time")), err);
    if (!job)
        return -ENOMEM;
    job->held = job->is_ready = run->owners = true;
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
        hold_settle(hold);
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

int holds_start(struct error *err)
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
