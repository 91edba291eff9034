#include "draft/review/undo/undo.h"

#include "draft/owner.h"
#include "draft/review/apply/transaction.h"
#include "draft/review/audit_note.h"
#include "draft/review/requester.h"
#include "draft/review/undo/internal.h"
#include "draft/review/undo/keep.h"
#include "draft/review/writable.h"

void undo_close(struct undo *undo)
{
    draft_session_close(&undo->session);
    record_free(&undo->record);
    free(undo->operands[0]);
    json_decref(undo->refusals);
}

int undo_refuse(json_t *refusals, const char *dir, const char *path, const char *why)
{
    autofree char *shown = requester_path(dir);
    json_t *item = json_pack("{so so so}", requester.is_confined ? "mount" : "source",
                             json_text(shown), "path", json_text(path), "why", json_text(why));
    return json_array_append_new(refusals, item) < 0 ? -ENOMEM : 0;
}

/* The hidden paths become one conflict without a path. */
static void hide_names(struct review *review, json_t *refusals)
{
    struct judge *judge = review->find_judge(review, &(struct error){0});
    bool has_hidden = false;
    for (size_t i = json_array_size(refusals); i-- > 0;) {
        json_t *item = json_array_get(refusals, i);
        const char *name = json_get_string(item, "path") ?: "";
        if (!*name || !withheld_hides(judge, json_get_string(item, "mount") ?: "", name))
            continue;
        if (has_hidden || json_object_update_new(
                              item, json_pack("{ss ss}", "path", "", "why", WITHHELD_CONFLICT)))
            json_array_remove(refusals, i);
        has_hidden = true;
    }
}

static int stop_if_refused(struct undo *undo, const char *advice, struct error *err)
{
    if (!json_array_size(undo->refusals))
        return 0;
    if (requester.is_confined)
        hide_names(&undo->session.review, undo->refusals);
    return requester_refuse(
        err, ECANCELED, "draft_conflict",
        "nothing was undone; %s, or give up undoing this %s with: sbxfs undo --forget", advice,
        record_command(&undo->record));
}

/* It also keeps a client from finding out what has become of such a path. */
static int check_writable(struct undo *undo, struct error *err)
{
    EACH_ELEMENT (const struct step, step, &undo->record.steps) {
        if (!writable_allows(&undo->session.review, step->host_dir, step->path,
                             (mode_t)step->new_mode, (mode_t)step->old_mode) &&
            undo_refuse(undo->refusals, step->host_dir, step->path, WRITABLE_REFUSAL) < 0)
            return error_system(err, ENOMEM, "cannot undo");
    }
    return stop_if_refused(undo, "ask the workspace's owner", err);
}

static int undo_branches(struct undo *undo, struct error *err)
{
    struct draft_session *session = &undo->session;
    const struct record *record = &undo->record;
    int result = branches_check(&session->review, record, undo->refusals, err)
                     ?: stop_if_refused(undo, "put the branch back as it was made", err);
    result = result ?: audit_note_undo(session, record, err) ?: branches_remove(&session->review, record, err);
    if (result == 0 && (result = record_drop(record->dir)) < 0)
        return error_system(err, result, "cannot remove the undo record %s", record->dir);
    if (result == 0)
        audit_note_add(session->client, session->review.session, "undo", "finished");
    return result;
}

static int commit(struct undo *undo, struct journal *journal, struct error *err)
{
    const struct record *record = &undo->record;
    int result = source_restore(journal, record, err)
                     ?: layers_build(&undo->session, journal, record, undo->refusals,
                                     &undo->needs_update, err);
    return result ?: stop_if_refused(undo, "take those changes back in the session", err) ?: transaction_commit_built(journal, err);
}

static int undo_changes(struct undo *undo, struct error *err)
{
    struct draft_session *session = &undo->session;
    autojournal struct journal journal = {0};
    int result = transaction_begin(&journal, &session->review, err);
    if (result < 0)
        return result;
    json_array_clear(undo->refusals);
    if ((result = keep_claim(&journal, &undo->record)) < 0)
        error_fill_system(err, result, "cannot write in %s", undo->record.dir);
    result = result ?: check_writable(undo, err);
    result = result ?: source_plan(&journal, &undo->record, undo->refusals, err)
                 ?: stop_if_refused(undo, "take those changes back on the host", err);
    result = result ?: layers_read_later(session, err) ?: audit_note_undo(session, &undo->record, err);
    bool began = result == 0;
    /* Steps that were only planned have no temporary files to clear, perhaps not even a source. */
    if (!began)
        buffer_free(&journal.steps);
    result = draft_session_end(session, &journal, "undo", began,
                               result ?: commit(undo, &journal, err), err);
    if (result == 0)
        source_touch(&journal);
    return result;
}

/* Under the lock, after the recovery of what a kill has left. */
static int lock_and_load(struct undo *undo, const char *policy, struct error *err)
{
    struct draft_session *session = &undo->session;
    int result = draft_session_lock(session, policy, err);
    if (result < 0)
        return result;
    records_sweep(session->review.workspace);
    return record_load_last(&undo->record, session->review.workspace, err);
}

static int refuse_closed(const struct record *record, struct error *err)
{
    const char *name = record->session;
    if (record->action == ACTION_BRANCH)
        return requester_refuse(
            err, ESRCH, "session_not_found",
            "session %s was closed, so the branch %s is all that is left of its commits; to keep "
            "the branch and undo what came before, first run: sbxfs undo --forget",
            name,
            record->branches.length ? ((const struct made_branch *)record->branches.data)->name
                                    : "");
    return requester_refuse(
        err, ESRCH, "session_not_found",
        "session %s was closed since its %s; to undo that into a new draft, run: "
        "sbxfs run -s %s --draft -- true && sbxfs undo --into %s",
        name, record_command(record), name, name);
}

int undo_last(struct undo *undo, const char *policy, const char *into, struct error *err)
{
    const struct record *record = &undo->record;
    struct draft_session *session = &undo->session;
    int result = lock_and_load(undo, policy, err);
    if (result < 0)
        return result;
    if (requester.session && record->id != requester.session)
        return error_code(err, "nothing_to_undo",
                          "the workspace's last apply or discard was not for this session");
    if (!(undo->refusals = json_array()) || !(undo->operands[0] = strdup(into ?: record->session)))
        return error_system(err, ENOMEM, "cannot undo");
    bool is_branch = record->action == ACTION_BRANCH;
    if (into && is_branch)
        return error_set(err, EINVAL,
                         "the last apply made a branch, and no work of that can go --into a draft");
    result = draft_session_select(session, undo->operands, true, err);
    bool is_closed = result < 0 && !session->stored
                         ? strcmp(err->code, "session_not_found") == 0
                         : (uint64_t)json_get_integer(session->stored, "id") != record->id;
    if (is_closed && !into)
        return refuse_closed(record, err);
    if (result < 0)
        return result;
    int (*attempt)(struct undo *, struct error *) = is_branch ? undo_branches : undo_changes;
    result = attempt(undo, err);
    return result == -EACCES && owner_override_modes() ? attempt(undo, err) : result;
}

int undo_forget(struct undo *undo, const char *policy, struct error *err)
{
    struct record *record = &undo->record;
    int result = lock_and_load(undo, policy, err);
    if (result < 0 && (result != -EINVAL || !record->dir))
        return result;
    if (result < 0)
        record->session = NULL;
    if ((result = record_drop(record->dir)) < 0)
        return error_system(err, result, "cannot remove the undo record %s", record->dir);
    return 0;
}
