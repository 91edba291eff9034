
#include "sidecar/run/cli_job.h"

#include "sandbox/credentials.h"
#include "sidecar/checkpoint/saving.h"
#include "sidecar/lifetime.h"
#include "sidecar/process.h"
#include "sidecar/session/close.h"
#include "sidecar/session/flags.h"
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <utlist.h>

enum {
    STOP_SECONDS = 2
};

static const char *const process_keys[PROCESS_COUNT] = {"client", "sandbox"};
static struct cli_job *cli_jobs;

static void unwatch(struct cli_job *cli, enum cli_process process)
{
    struct event *event = steal_pointer(&cli->alive[process]);
    if (event) {
        autoclose int fd = event_get_fd(event);
        event_free(event);
    }
}

void cli_job_free(struct cli_job *cli)
{
    unwatch(cli, PROCESS_CLI);
    unwatch(cli, PROCESS_SANDBOX);
    if (cli->stop_timer)
        event_free(cli->stop_timer);
    DL_DELETE(cli_jobs, cli);
    json_decref(cli->record);
    free(cli);
}

static void after_loss(void *context, json_t *report UNUSED)
{
    struct cli_job *cli = context;
    cli->finishing = false;
    cli_job_end_if_unused(cli);
}

void cli_job_end_if_unused(struct cli_job *cli)
{
    if (cli->caller || cli->request || cli->finishing || cli->alive[PROCESS_CLI] ||
        cli->alive[PROCESS_SANDBOX])
        return;
    struct job *job = cli->job;
    if (!job->finished) {
        cli->finishing = true;
        job_finish(job, -1, "lost", after_loss, cli);
        return;
    }
    cli_job_free(cli);
    job_end(job);
}

static void on_exit_of_process(evutil_socket_t fd, short what UNUSED, void *context)
{
    struct cli_job *cli = context;
    unwatch(cli, cli->alive[PROCESS_CLI] && event_get_fd(cli->alive[PROCESS_CLI]) == fd
                     ? PROCESS_CLI
                     : PROCESS_SANDBOX);
    cli_job_end_if_unused(cli);
}

void cli_job_watch(struct cli_job *cli, enum cli_process process, int pidfd)
{
    unwatch(cli, process);
    if (!(cli->alive[process] = event_new(sidecar.loop, pidfd, EV_READ, on_exit_of_process, cli)))
        close(pidfd);
    else if (event_add(cli->alive[process], NULL) < 0)
        unwatch(cli, process);
}

void cli_job_save(const struct cli_job *cli)
{
    STORE_OR_REPORT("UPDATE runs SET held = ? WHERE id = ?", "ji", cli->record, cli->job->run->id);
}

void cli_job_note_process(struct cli_job *cli, enum cli_process process, pid_t pid)
{
    pid_t parent;
    uint64_t started;
    if (pid <= 0 || process_inspect(pid, &parent, &started) < 0)
        return;
    cli->job->ancestors[process] = pid;
    json_object_set_new(cli->record, process_keys[process],
                        json_pack("[iI]", (int)pid, (json_int_t)started));
}

/* A CLI that is suspended must not keep a close waiting once its sandbox is gone. */
static void on_stop_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct cli_job *cli = context;
    if (cli->alive[PROCESS_SANDBOX] || !(cli->job->session->closing || cli->job->run->closing))
        return;
    cli->caller = NULL;
    unwatch(cli, PROCESS_CLI);
    cli_job_end_if_unused(cli);
}

void cli_job_stop(void *context, const char *why UNUSED)
{
    struct cli_job *cli = context;
    if (!cli->stop_timer &&
        (cli->stop_timer = event_new(sidecar.loop, -1, EV_PERSIST, on_stop_timer, cli)))
        event_add(cli->stop_timer, &(struct timeval){.tv_sec = STOP_SECONDS});
    /* A sandbox sees the daemon's death by itself, and only then reports it as the cause. */
    if (cli->alive[PROCESS_SANDBOX] && !lifetime.lost_daemon)
        syscall(SYS_pidfd_send_signal, event_get_fd(cli->alive[PROCESS_SANDBOX]), SIGTERM, NULL, 0);
}

struct cli_job *cli_job_new(void)
{
    struct cli_job *cli = calloc(1, sizeof *cli);
    if (cli)
        DL_APPEND(cli_jobs, cli);
    return cli;
}

struct cli_job *cli_job_find(struct request *request, struct error *err)
{
    const char *name = request_string(request, "run");
    for (struct cli_job *cli = cli_jobs; cli; cli = cli->next) {
        if (cli->job->is_ready && !cli->job->finished && strcmp(cli->job->run->name, name) == 0) {
            cli->caller = request->caller;
            unwatch(cli, PROCESS_CLI);
            return cli;
        }
    }
    error_code(err, "run_not_found", "run %s has ended", name);
    return NULL;
}

void cli_job_finished(struct cli_job *cli, bool lingers)
{
    cli->finishing = false;
    cli->caller = NULL;
    if (lingers) {
        json_object_del(cli->record, process_keys[PROCESS_CLI]);
        json_object_set_new(cli->record, "concluded", json_true());
        cli_job_save(cli);
    } else {
        unwatch(cli, PROCESS_SANDBOX);
    }
    cli_job_end_if_unused(cli);
}

void cli_jobs_caller_closed(struct caller *caller)
{
    for (struct cli_job *cli = cli_jobs; cli;) {
        if (cli->caller != caller) {
            cli = cli->next;
            continue;
        }
        cli->caller = NULL;
        cli_job_end_if_unused(cli);
        cli = cli_jobs;
    }
}

static void find_process(struct cli_job *cli, enum cli_process process)
{
    const json_t *stored = json_object_get(cli->record, process_keys[process]);
    pid_t pid = (pid_t)json_integer_value(json_array_get(stored, 0)), parent;
    uint64_t started;
    autoclose int pidfd = pid > 0 ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    if (pidfd >= 0 && process_inspect(pid, &parent, &started) == 0 &&
        started == (uint64_t)json_integer_value(json_array_get(stored, 1))) {
        cli->job->ancestors[process] = pid;
        cli_job_watch(cli, process, steal_fd(&pidfd));
    }
}

static int add_denial(void *denials, const struct audit_record *record)
{
    denials_add(denials, record);
    return 0;
}

static int take_over(struct run *run, json_t *record, struct error *err)
{
    struct cli_job *cli = cli_job_new();
    if (!cli)
        return out_of_memory(err);
    cli->record = json_incref(record);
    struct job_options options = {.session = run->session,
                                  .run = run,
                                  .argv = json_object_get(record, "argv"),
                                  .context = cli,
                                  .stop = cli_job_stop};
    struct job *job = cli->job = job_adopt(&options, json_get_integer(record, "time"), err);
    if (!job)
        return -ENOMEM;
    job->from_cli = job->is_ready = job->follows_io = run->from_cli = true;
    job->finished = json_get_bool(record, "concluded");
    run->grant = json_incref(json_object_get(record, "grant"));
    if (launch_credentials_decode(&run->credentials, json_object_get(record, "credentials")) < 0)
        return out_of_memory(err);
    /* Under a new daemon the sandbox has lost its files, and has ended or is about to. */
    if (!lifetime.takeover)
        return 0;
    saving_adopt_job(job);
    find_process(cli, PROCESS_CLI);
    find_process(cli, PROCESS_SANDBOX);
    struct audit_filter filter = {.session = run->session->id,
                                  .run = run->name,
                                  .kinds = LOG_BIT(LOG_DENIED) | LOG_BIT(LOG_ASKED),
                                  .limit = 1000,
                                  .latest = true};
    return audit_each(sidecar.audit, &filter, add_denial, job->denials, err);
}

/* Finishes what the last sidecar left. The other groups must have started, for their hooks. */
static void recover(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED)
{
    for (struct cli_job *cli = cli_jobs, *next; cli; cli = next) {
        next = cli->next;
        if (cli->job->run->closing)
            job_stop(cli->job, "its run was closed");
        cli_job_end_if_unused(cli);
    }
    for (struct run *run = run_next(NULL), *next; run; run = next) {
        next = run_next(run);
        run_remove_if_unused(run);
    }
    for (struct session *session = session_next(NULL), *next; session; session = next) {
        next = session_next(session);
        session_restore_rules(session);
        if (session->closing)
            session_close(session, true, NULL, NULL);
        else
            session_close_if_unused(session);
    }
}

int cli_jobs_start(struct error *err)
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
    if (more == 0 && event_base_once(sidecar.loop, -1, EV_TIMEOUT, recover, NULL, NULL) < 0)
        return out_of_memory(err);
    return more;
}
