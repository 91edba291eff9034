#include "sidecar/reload/reload.h"

#include <fcntl.h>
#include <utlist.h>

#include "base/file.h"
#include "base/path.h"
#include "ipc/holders.h"
#include "ipc/layout.h"
#include "sidecar/lifetime.h"
#include "sidecar/process.h"
#include "sidecar/run/job.h"
#include "sidecar/worker.h"

/* It exists while the snapshot may differ from what the daemon has. */
#define RELOAD_MARKER "policy.unsettled"

struct reload {
    bool if_changed;
    void (*done)(void *context, json_t *holders, const struct error *err);
    void *context;

    struct policy *old, *policy;
    json_t *holders;
    json_t *candidates; /* for holders_add_mappers(), while the worker has it */
    int result;
    struct error err;
    struct reload *prev, *next;
};

static struct reload *queue; /* the first is under way */

static int write_snapshot(const struct policy *policy, struct error *err)
{
    autofree char *path = path_join(sidecar.workspace.dir, LAYOUT_POLICY_SNAPSHOT);
    autobuffer struct buffer snapshot = {0};
    int result = path ? policy_snapshot(policy, &snapshot) : -ENOMEM;
    result = result ?: file_replace(path, snapshot.data, snapshot.length, 0600, false);
    return result < 0 ? error_system(err, result, "cannot write to %s", sidecar.workspace.dir) : 0;
}

static void add_holder(void *context, const struct daemon_holder *holder)
{
    const struct reload *reload = context;
    json_t *entry = json_pack("{sI so si sI sI sb}", "session", (json_int_t)holder->session, "path",
                              json_text(holder->path), "pid", (int)holder->opener, "inode",
                              (json_int_t)holder->ino, "host_inode", (json_int_t)holder->host_ino,
                              "stopped", holder->sandboxed);
    if (holder->hold == DAEMON_HOLD_SHARED_MAPPING)
        json_object_set_new(entry, "shared_only", json_true());
    json_array_append_new(holder->hold == DAEMON_HOLD_OPEN ? reload->holders : reload->candidates,
                          entry);
}

static int apply(struct reload *reload, struct error *err)
{
    autofree char *marker = path_join(sidecar.workspace.dir, RELOAD_MARKER);
    struct daemon_client *daemon = worker_daemon(err);
    if (!daemon || !(reload->policy = workspace_load_policy(&sidecar.workspace, err)))
        return -EINVAL;
    for (size_t i = 0; i < reload->policy->profile_count; i++)
        if (daemon_put_groups(daemon, &reload->policy->profiles[i], err) < 0)
            return error_value(err->number);
    autoclose int fd = marker ? open(marker, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (fd < 0)
        return error_system(err, errno, "cannot write to %s", sidecar.workspace.dir);
    int result = write_snapshot(reload->policy, err);
    if (result == 0 && (result = daemon_reload(daemon, add_holder, reload, err)) < 0 &&
        write_snapshot(reload->old, NULL) < 0)
        return result;
    unlink(marker);
    return result;
}

static void work(void *context)
{
    struct reload *reload = context;
    /* Even the check may wait: for a source that hangs, or to read a large git index. */
    if (reload->if_changed && policy_is_current(reload->old))
        return;
    autojson json_t *candidates = reload->candidates = json_array();
    reload->result = candidates ? apply(reload, &reload->err) : out_of_memory(&reload->err);
    holders_add_mappers(candidates, reload->holders);
}

static struct job *job_of_process(const struct session *session, pid_t pid)
{
    struct job *job = NULL;
    uint64_t started;
    while (pid > 1 && !(job = job_by_ancestors(session, &pid, 1)))
        if (process_inspect(pid, &pid, &started) < 0)
            break;
    return job;
}

/* A mapping is found by inode number, which is the same in every session's view of the file. */
static bool maps_another_view(const json_t *holder)
{
    if (!json_object_get(holder, "mapped"))
        return false;
    pid_t pid = (pid_t)json_get_integer(holder, "pid");
    const struct session *owner = session_next(NULL);
    while (owner && !(owner->jobs && job_of_process(owner, pid)))
        owner = session_next(owner);
    if (!json_get_bool(holder, "stopped"))
        return owner != NULL;
    return !owner || owner->id != (uint64_t)json_get_integer(holder, "session");
}

/* Names the holder's session, and stops it if it is in a sandbox. */
static void stop_holder(json_t *holder)
{
    static const char why[] = "it holds a file open that the new policy does not allow";
    uint64_t id = (uint64_t)json_get_integer(holder, "session");
    struct session *session = session_by_id(id);
    json_object_set_new(holder, "session", json_text(session ? session->name : NULL));
    if (!session || !json_get_bool(holder, "stopped"))
        return;
    /* If the opener has ended, any job may have inherited the file. */
    const struct job *opener = job_of_process(session, (pid_t)json_get_integer(holder, "pid"));
    for (struct job *job = session->jobs, *next; job; job = next) {
        next = job->next;
        if (job->is_ready && (!opener || job->run == opener->run))
            job_stop(job, why);
    }
}

static void begin(struct reload *reload);

static void finish(void *context)
{
    struct reload *reload = context;
    if (reload->result == 0 && reload->policy) {
        policy_unref(sidecar.policy);
        sidecar.policy = steal_pointer(&reload->policy);
        for (size_t i = json_array_size(reload->holders); i-- > 0;)
            if (maps_another_view(json_array_get(reload->holders, i)))
                json_array_remove(reload->holders, i);
        for (size_t i = 0; i < json_array_size(reload->holders); i++)
            stop_holder(json_array_get(reload->holders, i));
        OP_GROUPS_NOTIFY(policy_reloaded);
    }
    DL_DELETE(queue, reload);
    struct reload *next = queue;
    bool failed = reload->result < 0;
    reload->done(reload->context, failed ? NULL : reload->holders, failed ? &reload->err : NULL);
    policy_unref(reload->policy);
    policy_unref(reload->old);
    json_decref(reload->holders);
    free(reload);
    if (next)
        begin(next);
}

static void begin(struct reload *reload)
{
    reload->old = policy_ref(sidecar.policy);
    worker_submit(work, finish, reload);
}

void reload_policy(bool if_changed,
                   void (*done)(void *context, json_t *holders, const struct error *err),
                   void *context)
{
    struct reload *reload = malloc(sizeof *reload);
    json_t *holders = reload ? json_array() : NULL;
    if (!holders) {
        struct error err;
        out_of_memory(&err);
        free(reload);
        done(context, NULL, &err);
        return;
    }
    *reload = (struct reload){if_changed, done, context, .holders = holders};
    DL_APPEND(queue, reload);
    if (queue == reload)
        begin(reload);
}

static void after_recovery(void *context UNUSED, json_t *holders UNUSED, const struct error *err)
{
    if (err)
        report("%s", err->message);
}

int reload_start(struct error *err)
{
    autofree char *snapshot = path_join(sidecar.workspace.dir, LAYOUT_POLICY_SNAPSHOT);
    autofree char *marker = path_join(sidecar.workspace.dir, RELOAD_MARKER);
    if (!snapshot || !marker)
        return out_of_memory(err);
    lifetime.takeover = access(snapshot, F_OK) == 0;
    sidecar.policy = lifetime.takeover ? workspace_restore_policy(&sidecar.workspace, err)
                                       : workspace_load_policy(&sidecar.workspace, err);
    if (!sidecar.policy)
        return -EINVAL;
    if (!lifetime.takeover) {
        unlink(marker);
        return write_snapshot(sidecar.policy, err);
    }
    if (access(marker, F_OK) == 0)
        reload_policy(false, after_recovery, NULL);
    return 0;
}

static void resume(void *context, json_t *holders UNUSED, const struct error *problem)
{
    struct request *request = context;
    struct error err = {0};
    if (problem)
        request_refuse(request, problem);
    else if ((request->caller ? request->after_reload(request, &err)
                              : error_code(&err, "unavailable", "the caller has left")) < 0)
        request_refuse(request, &err);
}

void request_after_reload(struct request *request,
                          int (*handle)(struct request *request, struct error *err))
{
    request->after_reload = handle;
    reload_policy(true, resume, request);
}
