#include "sidecar/session/view.h"

#include <string.h>
#include <utlist.h>

#include "ipc/mounts.h"
#include "sidecar/lifetime.h"
#include "sidecar/session/close.h"
#include "sidecar/worker.h"

enum {
    IDLE_SECONDS = 5 * 60
};

static const char *const schema[] = {
    "CREATE TABLE views (connection INTEGER PRIMARY KEY, namespace INTEGER NOT NULL,"
    " name TEXT NOT NULL)",
    "ALTER TABLE views ADD COLUMN cached INTEGER NOT NULL DEFAULT 0",
};

struct view {
    uint64_t connection, namespace;
    char name[NAME_LIMIT + 1]; /* "" for a bare mount */
    bool cached;
    struct view *next;
};

struct mounting {
    struct session *session;
    char name[NAME_LIMIT + 1];
    char *dir;
    bool cached;
    int fd;
    struct error err;
};

struct view_waiter {
    struct session *session;
    struct views *views;
    outcome_fn *done;
    void *context;
};

static char *view_dir(const char *name)
{
    return mounts_view_dir(sidecar.workspace.dir, name);
}

const char *view_name(const struct session *session, uint64_t namespace, bool cached)
{
    for (const struct view *view = session->views; view; view = view->next)
        if (view->name[0] && view->namespace == namespace && view->cached == cached)
            return view->name;
    return NULL;
}

size_t views_count_bare(const struct session *session)
{
    size_t count = 0;
    for (const struct view *view = session->views; view; view = view->next)
        count += !view->name[0];
    return count;
}

static void remove_dir(void *dir)
{
    mounts_remove_view(dir);
    free(dir);
}

static void forget(struct session *session, struct view *view)
{
    LL_DELETE(session->views, view);
    char *dir = view->name[0] ? view_dir(view->name) : NULL;
    if (dir) {
        STORE_OR_REPORT("DELETE FROM views WHERE connection = ?", "i", view->connection);
        worker_submit(remove_dir, NULL, dir);
    }
    free(view);
}

void views_drop(struct session *session, bool bare_too)
{
    for (struct view *view = session->views, *next; view; view = next) {
        next = view->next;
        if (!view->name[0] && !bare_too)
            continue;
        struct error err;
        if (daemon_detach(sidecar.daemon, view->connection, &err) < 0)
            report("%s", err.message);
        forget(session, view);
    }
}

void views_drop_outdated(struct session *session)
{
    if (!session->has_outdated_views || session->view_users || session->mounting)
        return;
    views_drop(session, false);
    session->has_outdated_views = false;
}

void view_detached(struct session *session, uint64_t connection)
{
    struct view *view;
    LL_SEARCH_SCALAR(session->views, view, connection, connection);
    if (!view)
        return;
    if (!view->name[0]) {
        session_note(session, "unmount", NULL);
        lifetime_touch();
    }
    forget(session, view);
    session_close_if_unused(session);
}

void session_drop_unused_views(struct session *session)
{
    if (!session->view_users && !session->jobs)
        views_drop(session, false);
}

static void on_idle_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *session)
{
    session_drop_unused_views(session);
}

void views_start_idle_timer(struct session *session)
{
    if (!session->idle_timer)
        session->idle_timer = evtimer_new(sidecar.loop, on_idle_timer, session);
    if (session->idle_timer)
        evtimer_add(session->idle_timer, &(struct timeval){.tv_sec = IDLE_SECONDS});
}

static struct view *view_new(uint64_t namespace, const char *name, bool cached)
{
    struct view *view = calloc(1, sizeof *view);
    if (view) {
        view->namespace = namespace;
        view->cached = cached;
        snprintf(view->name, sizeof view->name, "%s", name);
    }
    return view;
}

int view_attach(struct session *session, const char *name, uint64_t namespace, unsigned flags,
                int fd, struct error *err)
{
    enum daemon_view kind = name                        ? DAEMON_VIEW_SANDBOX
                            : sidecar.workspace.builtin ? DAEMON_VIEW_ORIGIN
                                                        : DAEMON_VIEW_WORKSPACE;
    autofree struct view *view =
        view_new(namespace, name ? name : "", flags & DAEMON_ATTACH_CACHED);
    int result = view ? session_ensure_registered(session, err) : out_of_memory(err);
    if (result < 0 || (result = daemon_attach(sidecar.daemon, session->id, kind, flags, fd,
                                              &view->connection, err)) < 0)
        return result;
    /* Without its row a view only costs the next sidecar a new mount. */
    if (name)
        STORE_OR_REPORT("REPLACE INTO views VALUES (?, ?, ?, ?)", "iitd", view->connection,
                        namespace, name, view->cached);
    view->next = session->views;
    session->views = steal_pointer(&view);
    return 0;
}

static void mount_view(void *context)
{
    struct mounting *mounting = context;
    mounting->fd = mounts_make_view(mounting->dir, sidecar.workspace.origin, &mounting->err);
}

static void after_mounting(void *context)
{
    autofree struct mounting *mounting = context;
    struct session *session = mounting->session;
    unsigned flags = mounting->cached ? DAEMON_ATTACH_CACHED : 0;
    int result = mounting->fd < 0 ? mounting->fd
                                  : view_attach(session, mounting->name, mounts_namespace(), flags,
                                                mounting->fd, &mounting->err);
    close_fd(&mounting->fd);
    if (result < 0)
        worker_submit(remove_dir, NULL, mounting->dir);
    else
        free(mounting->dir);
    waiters_finish(&session->mounting, result < 0 ? &mounting->err : NULL);
    session_close_if_unused(session);
    session_unref(session);
}

static void start_mounting(struct session *session, bool cached)
{
    struct mounting *mounting = calloc(1, sizeof *mounting);
    if (mounting)
        random_name(mounting->name, session->name, 8);
    if (!mounting || !(mounting->dir = view_dir(mounting->name))) {
        struct error err;
        out_of_memory(&err);
        free(mounting);
        waiters_finish(&session->mounting, &err);
        return;
    }
    mounting->cached = cached;
    mounting->session = session_ref(session);
    worker_submit(mount_view, after_mounting, mounting);
}

static void give_views(void *context, const struct error *err);

/* Views are mounted one at a time, and what the session needs may change meanwhile. */
static bool wait_for_missing(struct view_waiter *waiter)
{
    struct session *session = waiter->session;
    bool has_plain = view_name(session, mounts_namespace(), false);
    if (has_plain && (!session->cached_parts || view_name(session, mounts_namespace(), true)))
        return false;
    bool first = !session->mounting;
    if (waiters_add(&session->mounting, give_views, waiter) && first)
        start_mounting(session, has_plain);
    return true;
}

static int fill_views(struct session *session, struct views *views, struct error *err)
{
    if (session->closing)
        return error_code(err, "session_not_ready", "session %s is closing", session->name);
    uint64_t namespace = mounts_namespace();
    const char *cached = session->cached_parts ? view_name(session, namespace, true) : NULL;
    if (views_fill(views, sidecar.workspace.dir, view_name(session, namespace, false), cached,
                   session->cached_parts) < 0) {
        views_clear(views);
        return out_of_memory(err);
    }
    session_ref(session)->view_users++;
    return 0;
}

static void give_views(void *context, const struct error *err)
{
    struct view_waiter *waiter = context;
    if (!err && !waiter->session->closing && wait_for_missing(waiter))
        return;
    struct error problem;
    if (!err && fill_views(waiter->session, waiter->views, &problem) < 0)
        err = &problem;
    waiter->done(waiter->context, err);
    free(waiter);
}

void session_acquire_views(struct session *session, struct views *views, outcome_fn *done,
                           void *context)
{
    struct error err;
    struct view_waiter *waiter = malloc(sizeof *waiter);
    if (!waiter || (!session->closing && session_ensure_registered(session, &err) < 0)) {
        if (!waiter)
            out_of_memory(&err);
        free(waiter);
        done(context, &err);
        return;
    }
    *waiter = (struct view_waiter){session, views, done, context};
    give_views(waiter, NULL);
}

void session_release_views(struct session *session, struct views *views)
{
    if (!views->plain)
        return;
    views_clear(views);
    session->view_users--;
    views_start_idle_timer(session);
    session_close_if_unused(session);
    session_unref(session);
}

static int adopt(const struct daemon_connection_status *status, struct error *err)
{
    struct session *session = session_by_id(status->session);
    autorows sqlite3_stmt *rows = store_query(
        sidecar.store, err, "SELECT namespace, name, cached FROM views WHERE connection = ?", "i",
        status->connection);
    int stored = store_next(rows, err);
    if (stored < 0)
        return stored;
    if (!session || (status->view == DAEMON_VIEW_SANDBOX && !stored))
        return daemon_detach(sidecar.daemon, status->connection, err);
    struct view *view = stored ? view_new((uint64_t)sqlite3_column_int64(rows, 0),
                                          store_text(rows, 1), sqlite3_column_int(rows, 2))
                               : view_new(0, "", false);
    if (!view)
        return out_of_memory(err);
    view->connection = status->connection;
    LL_PREPEND(session->views, view);
    views_start_idle_timer(session);
    return 0;
}

static bool is_known(const char *name)
{
    for (struct session *session = session_next(NULL); session; session = session_next(session))
        for (const struct view *view = session->views; view; view = view->next)
            if (strcmp(view->name, name) == 0)
                return true;
    return false;
}

int views_load(struct error *err)
{
    int result = store_migrate(sidecar.store, "views", schema, ARRAY_SIZE(schema), err);
    if (result < 0)
        return result;
    if (!lifetime.takeover)
        return store_run(sidecar.store, err, "DELETE FROM views WHERE connection IS NOT NULL", "");
    struct daemon_status status;
    if ((result = daemon_status(sidecar.daemon, &status, err)) < 0)
        return result;
    for (size_t i = 0; i < status.connection_count && result >= 0; i++)
        result = adopt(&status.connections[i], err);
    free(status.connections);
    if (result >= 0)
        mounts_clear_views(sidecar.workspace.dir, is_known);
    return result;
}
