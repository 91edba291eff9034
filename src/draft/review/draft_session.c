#include "draft/review/draft_session.h"

#include "base/clock.h"
#include "draft/checkpoint/rewind.h"
#include "draft/review/apply/transaction.h"
#include "draft/review/audit_note.h"
#include "draft/review/commits/untaken.h"
#include "draft/review/digest.h"
#include "draft/review/git_config.h"
#include "draft/review/progress.h"
#include "draft/review/requester.h"
#include "draft/review/undo/keep.h"
#include "draft/review/writable.h"
#include "draft/update/update.h"
#include "ipc/session_judge.h"

enum {
    EXAMPLES_MAX = 3,
    FREEZE_MS = 2000,
};

/* By the policy on disk, which is what the session's next command will be judged by. */
static struct judge *find_judge(struct review *review, struct error *err)
{
    struct draft_session *session = container_of(review, struct draft_session, review);
    const struct workspace *workspace = session->peeked ?: client_workspace(session->client);
    struct policy *policy = session->judge ? NULL : workspace_load_policy(workspace, err);
    struct allow_list narrowed = {0};
    if (policy)
        session->judge =
            session_judge_new(policy, review->session, json_get_string(session->stored, "profile"),
                              session->stored, &narrowed, err);
    allow_list_free(&narrowed);
    policy_unref(policy);
    return session->judge;
}

static int find_session(struct draft_session *session, const char *name, struct error *err)
{
    json_t *request = json_pack("{ss so}", "op", "session.list", "session", json_text(name));
    autojson json_t *result = client_call_afresh(session->client, request, err);
    if (!result)
        return -err->number;
    const json_t *item = session->stored =
        json_incref(json_array_get(json_object_get(result, "items"), 0));
    if (requester.session && requester.session != (uint64_t)json_get_integer(item, "id"))
        return error_code(err, "session_not_found", "session %s was closed", name);
    if (!json_get_bool(item, "draft"))
        return requester_refuse(
            err, EINVAL, "invalid_request",
            "session %s has no draft: its changes go straight to the source; start "
            "one with sbxfs run --draft",
            name);
    session->review = (struct review){client_workspace(session->client)->dir, name,
                                      (uint64_t)json_get_integer(item, "id"), find_judge};
    return 0;
}

void draft_session_peek(struct draft_session *session, const struct workspace *workspace,
                        json_t *stored)
{
    static char *const no_paths[] = {NULL};
    session->peeked = workspace;
    session->paths = no_paths;
    session->stored = json_incref(stored);
    session->review = (struct review){workspace->dir, json_get_string(stored, "session"),
                                      (uint64_t)json_get_integer(stored, "id"), find_judge};
}

/* The daemon may not have noticed yet that the last command to freeze the session was killed. */
static int freeze_patiently(struct daemon_client *daemon, uint64_t session, struct error *err)
{
    int64_t deadline = clock_monotonic_ms() + FREEZE_MS;
    int result;
    while ((result = daemon_freeze(daemon, session, true, err)) == -EBUSY &&
           clock_monotonic_ms() < deadline)
        usleep(10000);
    return result;
}

/* Makes whichever daemon is running now read the session's layers again. */
static void refresh(const char *workspace, uint64_t session)
{
    struct daemon_client *daemon = daemon_connect(workspace, NULL);
    struct error err;
    if (daemon && freeze_patiently(daemon, session, NULL) == 0 &&
        daemon_freeze(daemon, session, false, &err) < 0)
        report("%s", err.message);
    daemon_disconnect(daemon);
}

/*
 * The daemon must have seen the host's new directories while it has the old layers. Otherwise it
 * takes them for strangers, and a process that works in one of them loses it.
 */
static void thaw(struct daemon_client *daemon, const char *workspace, uint64_t session,
                 const struct buffer *changed)
{
    struct error err;
    if (daemon_sync(daemon, session, &err) == -ETIMEDOUT)
        report("%s", err.message);
    bool is_known = changed && changed->length && !changed->failed;
    if ((is_known ? daemon_thaw_changed(daemon, session, changed, NULL)
                  : daemon_freeze(daemon, session, false, NULL)) < 0)
        refresh(workspace, session);
}

int draft_session_recover(const char *workspace, struct error *err)
{
    autojournal struct journal journal = {workspace};
    int result = journal_load(&journal, err);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    /* If this process is killed too, the daemon thaws by itself. It may not know the session. */
    struct daemon_client *daemon = daemon_connect(workspace, NULL);
    bool frozen = daemon && freeze_patiently(daemon, journal.id, NULL) == 0;
    bool is_undo = keep_has_claim(&journal);
    result = transaction_finish_or_undo(&journal, err);
    bool done = journal.stage == STAGE_DONE;
    if (frozen)
        thaw(daemon, workspace, journal.id, NULL);
    else
        refresh(workspace, journal.id);
    daemon_disconnect(daemon);
    if (result < 0)
        return error_set(err, result,
                         "cannot %s the interrupted work on the draft of session %s: %s",
                         done ? "finish" : "undo", journal.session, err->message);
    bool is_rewind = rewind_is_unfinished(workspace, journal.id);
    if (is_rewind && done)
        rewind_note_recovered(workspace, journal.id);
    const char *what = is_rewind                                     ? "rewind"
                       : update_is_unfinished(workspace, journal.id) ? "update"
                       : is_undo                                     ? "undo"
                                                                     : "apply or discard";
    const char *outcome = done ? "finished" : is_undo ? "cancelled" : "undone";
    transaction_sweep(workspace, journal.id);
    report("%s %s for session %s was interrupted, and is now %s", is_rewind ? "a" : "an", what,
           journal.session, outcome);
    /* Its folder is all that it takes to reach a workspace that is running. */
    char *dir = (char *)workspace;
    autoclient struct client *client =
        client_open_running(&(struct workspace){dir, dir, .root = dir, .dir = dir}, NULL);
    if (client)
        audit_note_add(client, journal.session, "recover", "the interrupted %s was %s", what,
                       outcome);
    return 0;
}

/*
 * The daemon cannot tell which files a command with cached I/O has open. -EBUSY if one is open for
 * writing. Otherwise, once it `is_frozen`, the daemon is told to hold them.
 */
static int check_cached_files(const struct draft_session *session, bool is_frozen,
                              struct error *err)
{
    if (!json_get_bool(session->stored, "cached"))
        return 0;
    json_t *request =
        json_pack("{ss ss}", "op", "draft.find_open", "session", session->review.session);
    autojson json_t *result = client_call_afresh(session->client, request, err);
    if (!result || json_get_bool(result, "written"))
        return result ? -EBUSY : -EIO;
    const json_t *list = json_object_get(result, "inodes");
    if (!is_frozen || !list)
        return 0;
    autofree uint64_t *inodes = calloc(json_array_size(list) + 1, sizeof *inodes);
    if (!inodes)
        return error_set(err, ENOMEM, "out of memory");
    for (size_t i = 0; i < json_array_size(list); i++)
        inodes[i] = (uint64_t)json_integer_value(json_array_get(list, i));
    return daemon_hold_open_files(session->daemon, session->review.id, inodes,
                                  json_array_size(list), err);
}

/* Freezing first would make a writer's calls fail. One may start before the freeze, though. */
static int freeze_without_writers(struct draft_session *session, struct error *err)
{
    int64_t deadline = clock_monotonic_ms() + FREEZE_MS;
    int result;
    while ((result = check_cached_files(session, false, err)) == -EBUSY &&
           clock_monotonic_ms() < deadline)
        usleep(20000);
    if (result < 0 || (result = freeze_patiently(session->daemon, session->review.id, err)) < 0)
        return result;
    return check_cached_files(session, true, err);
}

static int freeze(struct draft_session *session, struct error *err)
{
    const struct review *review = &session->review;
    if (!(session->daemon = daemon_connect(review->workspace, err)))
        return -err->number;
    int result = freeze_without_writers(session, err);
    if (result < 0)
        daemon_disconnect(steal_pointer(&session->daemon));
    if (result == -EBUSY)
        return requester_refuse(
            err, result, "draft_busy",
            "session %s has a file of its draft open for writing; let that program "
            "finish or stop it, and try again",
            review->session);
    /* The daemon has no such session if its profile or a source is gone. Nothing can write then. */
    return result == -ENOENT || result == -ESRCH ? 0 : result;
}

int draft_session_lock(struct draft_session *session, const char *policy, struct error *err)
{
    session->client = requester_is_request() ? client_open_running(requester.workspace, err)
                                             : client_open_policy(policy, err);
    if (!session->client)
        return -err->number;
    if (requester_is_request())
        client_never_start(session->client);
    const char *workspace = session->review.workspace = client_workspace(session->client)->dir;
    if ((session->lock = journal_lock(workspace, err)) < 0)
        return session->lock;
    if (requester.on_locked)
        requester.on_locked();
    return draft_session_recover(workspace, err);
}

int draft_session_select(struct draft_session *session, char *const *operands, bool to_change,
                         struct error *err)
{
    session->paths = operands + 1;
    return find_session(session, operands[0], err) ?: to_change ? freeze(session, err) : 0;
}

int draft_session_open(struct draft_session *session, const char *policy, char *const *operands,
                       bool to_change, struct error *err)
{
    return draft_session_lock(session, policy, err)
               ?: draft_session_select(session, operands, to_change, err);
}

int draft_session_end(struct draft_session *session, struct journal *journal, const char *action,
                      bool began, int result, struct error *err)
{
    const char *name = session->review.session;
    struct error trouble;
    review_progress_end();
    if (transaction_finish_or_undo(journal, &trouble) < 0) {
        if (result < 0)
            report("%s", err->message);
        return error_set(err, EIO, "%s; the next sbxfs command will try again", trouble.message);
    }
    if (result == 0)
        audit_note_add(session->client, name, action, "finished");
    else if (began)
        audit_note_add(session->client, name, action, "%s: %s",
                       strcmp(action, "undo") == 0 ? "cancelled" : "undone", err->message);
    return result;
}

int draft_session_open_beside(struct draft_session *session, const struct draft_session *first,
                              const char *name, struct error *err)
{
    session->paths = first->paths;
    session->client = client_open(client_workspace(first->client), err);
    return session->client ? find_session(session, name, err) : -err->number;
}

void draft_session_close(struct draft_session *session)
{
    struct review *review = &session->review;
    review_close(review);
    if (session->daemon)
        thaw(session->daemon, review->workspace, review->id, &session->changed);
    daemon_disconnect(session->daemon);
    if (session->lock >= 0)
        transaction_sweep(review->workspace, review->id);
    close_fd(&session->lock);
    buffer_free(&session->changed);
    buffer_free(&session->checked);
    judge_free(session->judge);
    json_decref(session->stored);
    client_close(session->client);
}

int draft_session_read(struct draft_session *session, bool for_discard, struct error *err)
{
    struct review *review = &session->review;
    int result = review_read(review, session->paths, for_discard, err);
    if (result == 0 && !for_discard && session->digest)
        result = digest_compute(review, session->digest, err);
    if (result < 0 || for_discard)
        return result;
    result = digest_check_choice(session, err) ?: review_resolve(review, err);
    if (result < 0 || (result = writable_mark_conflicts(review, err)) < 0)
        return result;
    EACH_OVERLAY (overlay, review)
        rename_guess_by_content(overlay);
    return session->after_read ? session->after_read(session, err) : 0;
}

/* Relative to the source; if the draft has several, with the mount's path before it. */
static void put_name(struct buffer *out, const struct review *review, const struct change *change)
{
    if (review->overlays->next)
        buffer_printf(out, "%s/", change->overlay->manifest.mount_path);
    buffer_printf(out, "%s%s", *change->path ? change->path : ".",
                  side_is_dir(&change->draft) ? "/" : "");
}

static void report_change(const struct review *review, const struct change *change, const char *why)
{
    autobuffer struct buffer name = {0};
    put_name(&name, review, change);
    requester_note("conflict: %s: %s", name.failed ? change->path : name.data, why);
}

size_t draft_session_report_conflicts(const struct draft_session *session)
{
    size_t count = 0;
    EACH_OVERLAY (overlay, &session->review) {
        EACH_CHANGE (change, overlay) {
            if (!change->conflict)
                continue;
            report_change(&session->review, change, change->conflict);
            count++;
        }
    }
    return count;
}

void draft_session_report_markers(const struct draft_session *session)
{
    EACH_OVERLAY (overlay, &session->review) {
        EACH_CHANGE (change, overlay) {
            if (change->has_markers)
                report_change(&session->review, change, "edit the lines between the markers");
        }
    }
}

static bool is_left_out(const struct change *change, enum fate fate)
{
    return change && change->fate == fate && change->asked && !change->is_withheld &&
           change_is_candidate(change);
}

static bool is_ignored(const struct change *change)
{
    return is_left_out(change, FATE_IGNORED) && !change->is_self_ignored && !change->is_cloned;
}

static bool is_self_ignored(const struct change *change)
{
    return is_left_out(change, FATE_IGNORED) && change->is_self_ignored && !change->is_cloned;
}

static bool is_cloned(const struct change *change)
{
    return change && change->fate == FATE_IGNORED && change->asked && !change->is_withheld &&
           change->is_cloned;
}

static bool is_special(const struct change *change)
{
    return is_left_out(change, FATE_SPECIAL);
}

static bool is_left_behind(const struct change *change)
{
    return change && change->is_left_behind && !change->is_withheld &&
           change->parent->fate == FATE_CHOSEN;
}

/* A directory stands for all that is in it. */
static void report_each(const struct review *review, bool (*applies)(const struct change *),
                        const char *why)
{
    autobuffer struct buffer examples = {0};
    size_t count = 0;
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            if (!applies(change) || applies(change->parent) || ++count > EXAMPLES_MAX)
                continue;
            buffer_puts(&examples, count > 1 ? ", " : "");
            put_name(&examples, review, change);
        }
    }
    if (count > EXAMPLES_MAX)
        buffer_printf(&examples, " and %zu more", count - EXAMPLES_MAX);
    if (count && !examples.failed)
        requester_note("left out, %s: %s", why, examples.data);
}

void draft_session_report_left_out(const struct draft_session *session)
{
    const struct review *review = &session->review;
    bool git = false, withheld = false;
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            git |= is_left_out(change, FATE_GIT);
            withheld |= change->is_withheld && change->asked && change->fate == FATE_UNCHOSEN &&
                        change_is_candidate(change);
        }
    }
    bool is_own = !review->folder && !review->is_compared;
    if (git && !(is_own && untaken_report(review, "left out: .git; to take its commits, run")))
        requester_note("left out: .git");
    if (git && is_own)
        config_changes_report(review);
    if (withheld)
        requester_note("left out: changes to files that the session may not read; the workspace's "
                       "owner can review them");
    report_each(review, is_cloned,
                "as submodules that only the draft has cloned (name one to take its files)");
    report_each(review, is_ignored, "as git ignores them (name one to take it)");
    report_each(review, is_self_ignored, "as they ignore themselves (name one to take it)");
    report_each(review, is_special, "as FIFOs and sockets");
    report_each(review, is_left_behind, "as other rules would hold in the renamed directory");
}
