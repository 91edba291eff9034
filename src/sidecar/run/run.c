
#include "sidecar/run/run.h"

#include <fcntl.h>
#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/tree.h"
#include "ipc/layout.h"
#include "sidecar/box/quota.h"
#include "sidecar/box/task.h"
#include "sidecar/lifetime.h"
#include "sidecar/run/job.h"
#include "sidecar/session/close.h"
#include "sidecar/waiters.h"
#include "sidecar/worker.h"

enum {
    RUNS_MAX = 16384,
    AUDIT_BYTES = 256 << 20,
};

static const char *const schema[] = {
    /* `held` is set while `sbxfs run` has a command in it: see cli_job.h. */
    "CREATE TABLE runs (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL,"
    " client TEXT NOT NULL, session INTEGER, transient INTEGER NOT NULL, closing INTEGER NOT NULL,"
    " created INTEGER NOT NULL, held TEXT)",
};

static struct run *runs; /* by key */

struct policy_limits run_limits(const struct policy_profile *profile)
{
    struct policy_limits limits = profile ? profile->limits : (struct policy_limits){0};
    struct box_quota quota = quota_of(&limits);
    limits.file_size = quota.file_size;
    limits.run_files = quota.files;
    limits.run_size = quota.size;
    limits.audit = limits.audit ? limits.audit : AUDIT_BYTES;
    return limits;
}

struct run *run_ref(struct run *run)
{
    run->references++;
    return run;
}

void run_unref(struct run *run)
{
    if (!run || --run->references > 0)
        return;
    session_unref(run->session);
    json_decref(run->grant);
    launch_list_clear(&run->credentials);
    free(run);
}

struct run *run_next(const struct run *run)
{
    return run ? run->hh.next : runs;
}

struct run *run_by_id(uint64_t id)
{
    struct run *run = runs;
    while (run && run->id != id)
        run = run_next(run);
    return run;
}

struct run *run_in_session(const struct session *session, const char *name)
{
    struct run *run = session->runs;
    while (run && strcmp(run->name, name) != 0)
        run = run->session_next;
    return run;
}

static struct run *run_of_client(const char *client, const char *name)
{
    char key[sizeof runs->key + 1];
    snprintf(key, sizeof key, "%s/%s", name, client);
    struct run *run;
    HASH_FIND_STR(runs, key, run);
    return run;
}

static struct run *find(const struct caller *caller, const char *name)
{
    if (caller->kind == CALLER_SESSION) {
        bool reachable = !caller->run[0] || strcmp(caller->run, name) == 0;
        return reachable ? run_in_session(caller->session, name) : NULL;
    }
    struct run *run = text_is_name(name) ? run_of_client(caller->client, name) : NULL;
    for (struct run *each = runs; each && !run && caller->kind == CALLER_OWNER;
         each = run_next(each))
        run = strcmp(each->name, name) == 0 ? each : NULL;
    return run;
}

struct run *run_for(const struct caller *caller, const char *name, struct error *err)
{
    if (!name && !caller->run[0]) {
        error_code(err, "invalid_request", "the request needs \"run\"");
        return NULL;
    }
    name = name ? name : caller->run;
    struct run *run = find(caller, name);
    if (run && run->from_cli && caller->kind != CALLER_OWNER && !caller->run[0])
        run = NULL;
    if (run && run->session && !session_for(caller, run->session->name, err))
        return NULL;
    if (run && !run->closing)
        return run;
    error_code(err, "run_not_found", "run \"%.64s\" was not found", name);
    return NULL;
}

static struct run *add(const char *client, const char *name, struct session *session)
{
    struct run *run = calloc(1, sizeof *run);
    if (!run)
        return NULL;
    run->references = 1;
    snprintf(run->name, sizeof run->name, "%s", name);
    snprintf(run->client, sizeof run->client, "%s", client);
    snprintf(run->key, sizeof run->key, "%s/%s", name, client);
    HASH_ADD_STR(runs, key, run);
    if (!run->hh.tbl) {
        free(run);
        return NULL;
    }
    if (session) {
        run->session = session_ref(session);
        DL_APPEND2(session->runs, run, session_prev, session_next);
    }
    return run;
}

static void unlist(struct run *run)
{
    HASH_DEL(runs, run);
    if (run->session)
        DL_DELETE2(run->session->runs, run, session_prev, session_next);
    run_unref(run);
}

static struct run *create(const char *client, const char *name, struct session *session,
                          struct error *err)
{
    char made_up[NAME_LIMIT + 1];
    if (!name)
        random_name(made_up, "run", 12);
    struct run *run = add(client, name ? name : made_up, session);
    if (!run) {
        out_of_memory(err);
        return NULL;
    }
    run->transient = session != NULL;
    if (store_run(sidecar.store, err,
                  "INSERT INTO runs VALUES (NULL, ?, ?, nullif(?, 0), ?, 0, ?, NULL)", "ttidi",
                  run->name, run->client, session ? session->id : 0, run->transient,
                  clock_wall_ms()) < 0) {
        unlist(run);
        return NULL;
    }
    run->id = (uint64_t)store_last_id(sidecar.store);
    return run;
}

struct run *run_create(const struct caller *caller, const char *name, struct error *err)
{
    if (name && !text_is_name(name))
        error_code(err, "invalid_request", "a run's name is " NAME_RULE);
    else if (name && run_of_client(caller->client, name))
        error_fill(err, EEXIST, "binding_conflict", "run %s exists already", name);
    else if (HASH_COUNT(runs) >= RUNS_MAX)
        error_code(err, "limit_exceeded", "the workspace has %d open runs; close some first",
                   RUNS_MAX);
    else
        return create(caller->client, name, NULL, err);
    return NULL;
}

struct run *run_create_transient(struct session *session, struct error *err)
{
    return create(session->client, NULL, session, err);
}

static int put_run(const struct run *run, const struct session *session, struct error *err)
{
    struct policy_limits limits = run_limits(session_profile(session, NULL));
    struct grant grant;
    int result = grant_decode(&grant, run->grant, err);
    struct daemon_run description = {.session = session->id,
                                     .name = run->name,
                                     .tmp = grant.tmp,
                                     .extras = grant.extras,
                                     .extra_count = grant.extra_count,
                                     .outbox_file_size = limits.file_size,
                                     .outbox_files = limits.run_files,
                                     .outbox_size = limits.run_size};
    result = result ?: daemon_put_run(sidecar.daemon, &description, err);
    grant_free(&grant);
    return result;
}

int run_register(struct run *run, struct error *err)
{
    if (!run->session || run->closing)
        return 0;
    if (!run->session->registered)
        return session_register(run->session, err);
    int result = session_ensure_registered(run->session, err);
    return result < 0 ? result : put_run(run, run->session, err);
}

int run_bind(struct run *run, struct session *session, struct error *err)
{
    if (run->session && run->session != session)
        return error_code(err, "binding_conflict",
                          "run %s is bound to session %s, and that cannot change", run->name,
                          run->session->name);
    if (run->session)
        return run_register(run, err);
    if (run_in_session(session, run->name))
        return error_code(err, "binding_conflict", "session %s has another run called %s",
                          session->name, run->name);
    int result = session_ensure_registered(session, err);
    if (result < 0 ||
        (result = store_run(sidecar.store, err, "UPDATE runs SET session = ? WHERE id = ?", "ii",
                            session->id, run->id)) < 0)
        return result;
    run->session = session_ref(session);
    DL_APPEND2(session->runs, run, session_prev, session_next);
    return put_run(run, session, err);
}

struct run_removal {
    struct run *run;
    char *dir;
};

static void remove_folder(void *context)
{
    const struct run_removal *removal = context;
    int result = removal->dir ? tree_remove(AT_FDCWD, removal->dir) : 0;
    if (result < 0)
        report("cannot remove %s: %s", removal->dir, strerror(-result));
}

static void forget(struct run *run)
{
    STORE_OR_REPORT("DELETE FROM runs WHERE id = ?", "i", run->id);
    run_ref(run);
    unlist(run);
    run->forgotten = true;
    waiters_finish(&run->waiters, NULL);
    if (run->session)
        session_close_if_unused(run->session);
    run_unref(run);
}

static void after_removal(void *context)
{
    autofree struct run_removal *removal = context;
    free(removal->dir);
    forget(removal->run);
}

static void begin_removal(struct run *run)
{
    OP_GROUPS_NOTIFY(run_closed, run);
    struct error err;
    if (run->session && daemon_drop_run(sidecar.daemon, run->session->id, run->name, &err) < 0 &&
        run->session->registered && !lifetime.stopping)
        report("%s", err.message);
    struct run_removal *removal = run->session ? calloc(1, sizeof *removal) : NULL;
    if (!removal) {
        forget(run);
        return;
    }
    char part[NAME_LIMIT + sizeof "runs/"];
    snprintf(part, sizeof part, "runs/%s", run->name);
    *removal =
        (struct run_removal){run, layout_session(sidecar.workspace.dir, run->session->id, part)};
    worker_submit(remove_folder, after_removal, removal);
}

void run_remove_if_unused(struct run *run)
{
    if (run->jobs > 0 || run->removing)
        return;
    json_decref(steal_pointer(&run->grant));
    run->closing |= run->transient;
    run->removing = run->closing;
    if (run->removing)
        box_tasks_keep_results(run, begin_removal);
}

void run_close(struct run *run, outcome_fn *done, void *context)
{
    waiters_add(&run->waiters, done, context);
    if (run->forgotten) {
        waiters_finish(&run->waiters, NULL);
        return;
    }
    if (!run->closing)
        STORE_OR_REPORT("UPDATE runs SET closing = 1 WHERE id = ?", "i", run->id);
    run_ref(run)->closing = true;
    if (run->session)
        jobs_stop(run->session, run, "its run was closed");
    run_remove_if_unused(run);
    run_unref(run);
}

int runs_load(struct error *err)
{
    int more = store_migrate(sidecar.store, "runs", schema, ARRAY_SIZE(schema), err);
    if (more < 0)
        return more;
    autorows sqlite3_stmt *rows =
        store_query(sidecar.store, err, "SELECT * FROM runs ORDER BY id", "");
    while ((more = store_next(rows, err)) > 0) {
        uint64_t bound_to = (uint64_t)sqlite3_column_int64(rows, 3);
        struct run *run = add(store_text(rows, 2), store_text(rows, 1), session_by_id(bound_to));
        if (!run)
            return out_of_memory(err);
        run->id = (uint64_t)sqlite3_column_int64(rows, 0);
        run->transient = sqlite3_column_int(rows, 4);
        run->closing = sqlite3_column_int(rows, 5) || (bound_to && !run->session);
    }
    return more;
}
