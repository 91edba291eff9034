#include "draft/checkpoint/session.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/tree.h"
#include "draft/checkpoint/capture.h"
#include "draft/checkpoint/rewind.h"
#include "draft/owner.h"
#include "draft/pin/pin.h"
#include "draft/review/apply/transaction.h"
#include "draft/review/audit_note.h"
#include "draft/review/requester.h"
#include "ipc/layout.h"

int checkpoint_pin(const char *workspace, const json_t *stored, struct daemon_client *daemon,
                   struct error *err)
{
    PINNER(pinner);
    int result = pinner_open(&pinner, workspace, stored, err)
                     ?: pin_session(&pinner, PIN_ALL, "", NULL, err);
    if (result < 0 || !pinner.last_batch)
        return result;
    if ((result = batches_sync(&pinner.batches, pinner.last_batch)) < 0)
        return error_system(err, result, "cannot write in %s", workspace);
    return daemon_sync(daemon, (uint64_t)json_get_integer(stored, "id"), err);
}

static void disconnect(struct daemon_client **daemon)
{
    daemon_disconnect(*daemon);
}

#define autodaemon AUTO(disconnect)

static int open_history(struct history *history, const struct draft_session *session,
                        struct error *err)
{
    return history_open(history, session->review.workspace, session->review.id, true, err);
}

static json_t *find(const struct history *history, const struct draft_session *session,
                    const char *text, struct error *err)
{
    json_t *item = history_find(history, text);
    if (!item)
        requester_refuse(err, ENOENT, "checkpoint_not_found",
                         "session %s has no checkpoint \"%.80s\"; see: sbxfs checkpoints %s",
                         session->review.session, text, session->review.session);
    return item;
}

static json_int_t number_of(const json_t *item)
{
    return json_get_integer(item, "number");
}

static json_t *made(json_t *result, struct error *err)
{
    if (!result)
        error_fill(err, ENOMEM, "", "out of memory");
    return result;
}

static json_t *describe(const struct draft_session *session, const struct history *history,
                        const json_t *item, struct error *err)
{
    return made(json_pack("{ss so}", "session", session->review.session, "checkpoint",
                          history_describe(history, item)),
                err);
}

static int pin_and_take(struct draft_session *session, struct history *history,
                        const struct taking *taking, struct error *err)
{
    const char *workspace = session->review.workspace;
    autodaemon struct daemon_client *daemon = daemon_connect(workspace, err);
    if (!daemon)
        return error_value(err->number);
    return checkpoint_pin(workspace, session->stored, daemon, err)
               ?: checkpoint_take(history, daemon, taking, err);
}

json_t *session_checkpoint(struct draft_session *session, const char *name, progress_fn *progress,
                           struct error *err)
{
    HISTORY(history);
    const struct taking taking = {WHEN_ASKED, name, .progress = progress};
    if ((open_history(&history, session, err) ?: checkpoint_check_name(&history, name, err)
             ?: pin_and_take(session, &history, &taking, err)) < 0)
        return NULL;
    const json_t *item = history_current(&history);
    audit_note_add(session->client, session->review.session, "checkpoint",
                   "took checkpoint %" JSON_INTEGER_FORMAT, number_of(item));
    return describe(session, &history, item, err);
}

json_t *session_remove_checkpoint(struct draft_session *session, const char *checkpoint,
                                  struct error *err)
{
    HISTORY(history);
    autodaemon struct daemon_client *daemon = daemon_connect(session->review.workspace, err);
    if (!daemon || open_history(&history, session, err) < 0)
        return NULL;
    autojson json_t *item = json_incref(find(&history, session, checkpoint, err));
    if (!item || checkpoint_remove(&history, daemon, item, err) < 0)
        return NULL;
    audit_note_add(session->client, session->review.session, "checkpoint",
                   "removed checkpoint %" JSON_INTEGER_FORMAT, number_of(item));
    return describe(session, &history, item, err);
}

static int try_rewind(struct draft_session *session, struct history *history, const json_t *target,
                      progress_fn *progress, struct buffer *cursors, struct error *err)
{
    autojournal struct journal journal = {0};
    int result = transaction_begin(&journal, &session->review, err);
    if (result < 0)
        return result;
    buffer_free(cursors);
    autoclose int scratch = transaction_open_scratch(&journal, err);
    result = scratch < 0 ? scratch
                         : rewind_prepare(history, target, scratch, progress, cursors, err)
                               ?: transaction_commit_staged(&journal, err);
    struct error trouble;
    if (transaction_finish_or_undo(&journal, &trouble) == 0)
        return result;
    if (result < 0)
        report("%s", err->message);
    return error_set(err, EIO, "%s; the next sbxfs command will try again", trouble.message);
}

json_t *session_rewind(struct draft_session *session, const char *checkpoint, progress_fn *progress,
                       struct error *err)
{
    HISTORY(history);
    autojson json_t *target = open_history(&history, session, err) < 0
                                  ? NULL
                                  : json_incref(find(&history, session, checkpoint, err));
    autojson json_t *command = json_pack("[sso]", "sbxfs", "rewind", json_text(checkpoint));
    const struct taking taking = {
        WHEN_BEFORE, NULL, command, .is_freezer = true, .is_needed = true, .progress = progress};
    autodaemon struct daemon_client *daemon =
        target ? daemon_connect(session->review.workspace, err) : NULL;
    if (!daemon || checkpoint_take(&history, daemon, &taking, err) < 0)
        return NULL;
    json_int_t previous = number_of(history_current(&history));
    struct saved from = history_root(history_current(&history)), to = history_root(target);
    struct difference difference;
    int result = capture_compare(&history.packs, &from, &to, &difference);
    if (result < 0)
        result = error_system(err, result, "cannot read the checkpoints in %s", history.path);
    autobuffer struct buffer cursors = {0};
    result = result ?: try_rewind(session, &history, target, progress, &cursors, err);
    if (result == -EACCES && owner_override_modes())
        result = try_rewind(session, &history, target, progress, &cursors, err);
    if (result < 0)
        return NULL;
    rewind_list_changes(&history, target, &session->changed);
    rewind_note(&history, target, &cursors);
    audit_note_add(session->client, session->review.session, "rewind",
                   "from checkpoint %" JSON_INTEGER_FORMAT " to %" JSON_INTEGER_FORMAT, previous,
                   number_of(target));
    return made(json_pack("{ss so sI sI}", "session", session->review.session, "checkpoint",
                          history_describe(&history, target), "previous", previous, "files",
                          (json_int_t)difference.files),
                err);
}

static int call_fork(struct draft_session *session, const char *name, bool is_dry_run,
                     struct error *err)
{
    autojson json_t *result = client_call(
        session->client,
        json_pack("{ss ss sI so sb sb}", "op", "fork.finish", "session", session->review.session,
                  "model", (json_int_t)session->review.id, "to", json_text(name), "dry_run",
                  is_dry_run, "for_client", requester.client != NULL),
        err);
    return result ? json_get_bool(result, "has_disk_limit") : error_value(err->number);
}

static int build_fork(struct draft_session *session, struct history *history,
                      const struct copying *copying, json_t *command, struct error *err)
{
    autofree char *dir = layout_session(session->review.workspace, session->review.id, LAYOUT_FORK);
    int result = dir ? tree_remove(AT_FDCWD, dir) ?: file_make_dirs(dir, 0700) : -ENOMEM;
    return result < 0 ? error_system(err, result, "cannot write in %s", session->review.workspace)
                      : checkpoint_fork(history, copying, command, dir, err);
}

json_t *session_fork(struct draft_session *session, const char *checkpoint, const char *name,
                     progress_fn *progress, struct error *err)
{
    HISTORY(history);
    /* Without the names, since a session does not learn which others exist. */
    autojson json_t *command = json_pack("[ss]", "sbxfs", "fork");
    const struct taking taking = {WHEN_BEFORE, NULL, command, .is_needed = true,
                                  .progress = progress};
    int has_limit = call_fork(session, name, true, err);
    if (has_limit < 0 || open_history(&history, session, err) < 0 ||
        (!checkpoint && pin_and_take(session, &history, &taking, err) < 0))
        return NULL;
    const json_t *item =
        checkpoint ? find(&history, session, checkpoint, err) : history_current(&history);
    /* Filling a directory later would go past the limit. */
    const struct copying copying = {item, !has_limit, progress};
    if (!item || build_fork(session, &history, &copying, command, err) < 0 ||
        call_fork(session, name, false, err) < 0)
        return NULL;
    audit_note_add(session->client, name, "fork",
                   "from checkpoint %" JSON_INTEGER_FORMAT " of session %s", number_of(item),
                   session->review.session);
    return made(json_pack("{ss ss so}", "session", name, "from", session->review.session,
                          "checkpoint", history_describe(&history, item)),
                err);
}

int session_view_checkpoint(struct draft_session *session, const char *checkpoint,
                            progress_fn *progress, struct checkpoint_view *view, struct error *err)
{
    HISTORY(history);
    int result = open_history(&history, session, err);
    const json_t *item = result < 0 ? NULL : find(&history, session, checkpoint, err);
    if (!item)
        return error_value(err->number);
    result = checkpoint_view_open(&history, &(struct copying){item, true, progress}, view, err);
    session->review.folder = view->dir;
    return result;
}
