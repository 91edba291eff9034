#include "sidecar/session/close.h"

#include <fcntl.h>
#include <string.h>

#include "base/tree.h"
#include "draft/status.h"
#include "ipc/layout.h"
#include "ipc/mounts.h"
#include "sidecar/draft/tasks.h"
#include "sidecar/lifetime.h"
#include "sidecar/run/job.h"
#include "sidecar/session/view.h"
#include "sidecar/waiters.h"
#include "sidecar/worker.h"
#include "store/reserve.h"

enum step {
    STEP_CHECK,   /* the draft, before anything is disturbed */
    STEP_STOP,    /* jobs */
    STEP_RECHECK, /* the draft, now that no job writes to it */
    STEP_RUNS,
    STEP_REMOVE,
    STEP_FORGET,
};

struct closing {
    struct session *session;
    uint64_t id;
    bool force, had_bare_mounts;
    bool working; /* a worker has it, or a step is on the stack */
    enum step step;
    struct waiter *waiters;
    struct reserve_loan loan;
    int result;
    struct error err;
};

void session_interrupt(struct session *session)
{
    jobs_stop(session, NULL, session->closing ? "its session was closed" : "it was interrupted");
    OP_GROUPS_NOTIFY(session_interrupted, session);
}

static void finish(struct closing *closing, const struct error *err)
{
    struct session *session = closing->session;
    session->close = NULL;
    reserve_return(&closing->loan);
    waiters_finish(&closing->waiters, err);
    session_unref(session);
    free(closing);
    lifetime_touch();
}

static void check_draft(void *context)
{
    struct closing *closing = context;
    autofree char *dir = layout_session(sidecar.workspace.dir, closing->id, "draft");
    closing->result = dir ? draft_is_empty(dir, &closing->err) : out_of_memory(&closing->err);
}

static void resume(void *context)
{
    struct closing *closing = context;
    closing->working = false;
    session_close_if_unused(closing->session);
}

static void after_check(void *context)
{
    struct closing *closing = context;
    struct session *session = closing->session;
    if (closing->result > 0 || closing->force) {
        resume(closing);
        return;
    }
    struct error err = closing->err;
    if (closing->result == 0)
        error_code(
            &err, "session_conflict",
            "session %s has a draft that was not applied; see it with \"sbxfs diff %s\", then "
            "take it with \"sbxfs apply %s\" or drop it with \"sbxfs close --force %s\"",
            session->name, session->name, session->name, session->name);
    session->closing = session->transient = false;
    if (session_save(session, NULL) < 0)
        report("cannot note that session %s stays", session->name);
    finish(closing, &err);
}

static void remove_files(void *context)
{
    struct closing *closing = context;
    if (closing->had_bare_mounts)
        mounts_clear_dead(sidecar.workspace.origin, NULL);
    autofree char *dir = layout_session(sidecar.workspace.dir, closing->id, "");
    int result = dir ? tree_remove(AT_FDCWD, dir) : -ENOMEM;
    if (result < 0)
        report("cannot remove %s: %s", dir ? dir : "a session's folder", strerror(-result));
    if (audit_retire(sidecar.audit, closing->id, &closing->err) < 0)
        report("%s", closing->err.message);
}

static void close_runs(struct session *session)
{
    struct error err;
    if (session_save(session, &err) < 0)
        report("%s", err.message);
    for (struct run *run = session->runs, *next; run; run = next) {
        next = run->session_next;
        run_close(run, NULL, NULL);
    }
}

static void disconnect(struct closing *closing)
{
    struct session *session = closing->session;
    closing->had_bare_mounts = views_count_bare(session) > 0;
    session_note(session, "close", NULL);
    views_drop(session, true);
    struct error err;
    if (daemon_drop_session(sidecar.daemon, session->id, &err) < 0)
        report("%s", err.message);
    OP_GROUPS_NOTIFY(session_closed, session);
}

static bool is_idle(const struct session *session)
{
    return !session->jobs && !session->view_users && !session->mounting && !session->saving &&
           !draft_task_uses(session);
}

/* Takes the steps that need no waiting. `closing` may be gone on return. */
static void advance(struct closing *closing)
{
    struct session *session = closing->session;
    for (closing->working = true;;) {
        if ((closing->step == STEP_RECHECK && !is_idle(session)) ||
            (closing->step == STEP_REMOVE && session->runs)) {
            closing->working = false;
            return;
        }
        switch (closing->step++) {
        case STEP_CHECK:
        case STEP_RECHECK:
            if (!session->draft || closing->force)
                break;
            worker_submit(check_draft, after_check, closing);
            return;
        case STEP_STOP:
            session->closing = true;
            session_interrupt(session);
            break;
        case STEP_RUNS:
            /*
             * Its jobs have ended, so they cannot use up the borrowed disk space. A close that
             * nobody asked for borrows none.
             */
            if (closing->waiters)
                closing->loan = reserve_borrow(sidecar.workspace.root);
            close_runs(session);
            break;
        case STEP_REMOVE:
            disconnect(closing);
            worker_submit(remove_files, resume, closing);
            return;
        case STEP_FORGET:
            session_forget(session);
            finish(closing, NULL);
            return;
        }
    }
}

void session_close(struct session *session, bool force, outcome_fn *done, void *context)
{
    struct closing *closing = session->close;
    if (session_by_id(session->id) != session) {
        if (done)
            done(context, NULL);
        return;
    }
    if (!closing && (closing = session->close = calloc(1, sizeof *closing))) {
        closing->session = session_ref(session);
        closing->id = session->id;
    }
    if (!closing) {
        struct error err;
        out_of_memory(&err);
        if (done)
            done(context, &err);
        return;
    }
    closing->force |= force;
    waiters_add(&closing->waiters, done, context);
    session_close_if_unused(session);
}

bool session_is_disposable(const struct session *session, const struct run *run)
{
    bool other_runs = session->runs && (session->runs != run || run->session_next);
    return session->transient && !other_runs && !session->pending_mounts &&
           views_count_bare(session) == 0;
}

void session_close_if_unused(struct session *session)
{
    if (session->close && !session->close->working)
        advance(session->close);
    else if (!session->close && !session->closing && session_is_disposable(session, NULL))
        session_close(session, false, NULL, NULL);
}
