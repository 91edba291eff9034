#include "sidecar/session/view.h"

#include <string.h>
#include <utlist.h>

#include "ipc/mounts.h"
#include "sidecar/lifetime.h"
#include "sidecar/session/close.h"
#include "sidecar/waiters.h"
#include "sidecar/worker.h"

enum {
    IDLE_SECONDS = 5 * 60
};

static const char *const schema[] = {
    "CREATE TABLE views (connection INTEGER PRIMARY KEY, namespace INTEGER NOT NULL,"
    " name TEXT NOT NULL)",
};

struct view {
    uint64_t connection, namespace;
    char name[NAME_LIMIT + 1]; /* "" for a bare mount */
    struct view *next;
};

struct mounting {
    struct session *session;
    char name[NAME_LIMIT + 1];
    char *dir;
    int fd;
    struct error err;
};

struct view_waiter {
    struct session *session;
    void (*done)(void *context, char *view, const struct error *err);
    void *context;
};

static char *view_dir(const char *name)
{
    return mounts_view_dir(sidecar.workspace.dir, name);
}

const char *view_name(const struct session *session, uint64_t namespace)
{
    for (const struct view *view = session->views; view; view = view->next)
        if (view->name[0] && view->namespace == namespace)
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

static struct view *view_new(uint64_t namespace, const char *name)
{
    struct view *view = calloc(1, sizeof *view);
    if (view) {
        view->namespace = namespace;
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
    autofree struct view *view = view_new(namespace, name ? name : "");
    int result = view ? session_ensure_registered(session, err) : out_of_memory(err);
    if (result < 0 || (result = daemon_attach(sidecar.daemon, session->id, kind, flags, fd,
                                              &view->connection, err)) < 0)
        return result;
    /* Without its row a view only costs the next sidecar a new mount. */
    if (name)
        STORE_OR_REPORT("REPLACE INTO views VALUES (?, ?, ?)", "iit", view->connection, namespace,
                        name);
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
    int result = mounting->fd < 0 ? mounting->fd
                                  : view_attach(session, mounting->name, mounts_namespace(), 0,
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

static void start_mounting(struct session *session)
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
    mounting->session = session_ref(session);
    worker_submit(mount_view, after_mounting, mounting);
}

static void give_view(void *context, const struct error *err)
{
    autofree struct view_waiter *waiter = context;
    const char *name = err ? NULL : view_name(waiter->session, mounts_namespace());
    autofree char *dir = name ? view_dir(name) : NULL;
    struct error problem;
    if (!err && waiter->session->closing) {
        error_code(&problem, "session_not_ready", "session %s is closing", waiter->session->name);
        err = &problem;
    } else if (!err && !dir) {
        out_of_memory(&problem);
        err = &problem;
    }
    if (!err)
        session_ref(waiter->session)->view_users++;
    waiter->done(waiter->context, err ? NULL : steal_pointer(&dir), err);
}

void session_acquire_view(struct session *session,
                          void (*done)(void *context, char *view, const struct error *err),
                          void *context)
{
    struct error err;
    struct view_waiter *waiter = malloc(sizeof *waiter);
    if (!waiter || (!session->closing && session_ensure_registered(session, &err) < 0)) {
        if (!waiter)
            out_of_memory(&err);
        free(waiter);
        done(context, NULL, &err);
        return;
    }
    *waiter = (struct view_waiter){session, done, context};
    bool first = !session->mounting;
    if (session->closing || view_name(session, mounts_namespace()))
        give_view(waiter, NULL);
    else if (waiters_add(&session->mounting, give_view, waiter) && first)
        start_mounting(session);
}

void session_release_view(struct session *session)
{
    session->view_users--;
    views_start_idle_timer(session);
    session_close_if_unused(session);
    session_unref(session);
}

static int adopt(const struct daemon_connection_status *status, struct error *err)
{
    struct session *session = session_by_id(status->session);
    autorows sqlite3_stmt *rows =
        store_query(sidecar.store, err, "SELECT namespace, name FROM views WHERE connection = ?",
                    "i", status->connection);
    int stored = store_next(rows, err);
    if (stored < 0)
        return stored;
    if (!session || (status->view == DAEMON_VIEW_SANDBOX && !stored))
        return daemon_detach(sidecar.daemon, status->connection, err);
    struct view *view = stored
                            ? view_new((uint64_t)sqlite3_column_int64(rows, 0), store_text(rows, 1))
                            : view_new(0, "");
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
