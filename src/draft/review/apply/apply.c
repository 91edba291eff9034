#include "draft/review/apply/apply.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/path.h"
#include "draft/content.h"
#include "draft/owner.h"
#include "draft/review/apply/rebuild.h"
#include "draft/review/apply/transaction.h"
#include "draft/review/audit_note.h"
#include "draft/review/commits/untaken.h"
#include "draft/review/requester.h"
#include "draft/review/show/entry.h"
#include "draft/review/undo/keep.h"

/* Counts the real changes of one fate. A directory counts only if it is the whole change. */
static size_t count_real(const struct overlay *overlay, enum fate fate)
{
    size_t count = 0;
    EACH_CHANGE (change, overlay) {
        const struct change *next = change->hh.next;
        bool has_content = next && next->parent == change && !side_is_blob(&change->draft) &&
                           !(change->shows_host && side_is_dir(&change->base));
        count += change->fate == fate && !change->to && !has_content && change_is_real(change) != 0;
    }
    return count;
}

static bool has_untaken(const struct review *review, const struct overlay *overlay)
{
    GITDIRS(all);
    return gitdirs_open(review, &all, NULL) < 0 || untaken_in(&all, overlay);
}

static int read_without_conflicts(struct draft_session *session, bool discard, struct error *err)
{
    int result = draft_session_read(session, discard, err);
    size_t conflicts = result < 0 ? 0 : draft_session_report_conflicts(session);
    if (conflicts)
        return requester_refuse(
            err, ECANCELED, "draft_conflict",
            "nothing was applied; make the two sides agree, apply other paths, or "
            "keep the host's version with: sbxfs discard %s PATH",
            session->review.session);
    return result;
}

static int prepare(struct draft_session *session, bool discard, struct apply_counts *counts,
                   struct error *err)
{
    const struct review *review = &session->review;
    int result = read_without_conflicts(session, discard, err);
    if (result == 0 && (result = rebuild_prepare(review, err)) > 0)
        result = draft_session_read(session, discard, err);
    if (result < 0)
        return result;
    *counts = (struct apply_counts){0};
    EACH_OVERLAY (overlay, review) {
        size_t left = count_real(overlay, FATE_UNCHOSEN);
        counts->left += left;
        if (discard) {
            counts->taken += count_real(overlay, FATE_CHOSEN);
            overlay->is_applied =
                faccessat(overlay->roots.folders.top, FORMAT_CHANGED, F_OK, 0) < 0;
        } else {
            EACH_CHANGE (change, overlay)
                counts->taken += entry_is_shown(change);
            overlay->is_applied = !left && !has_untaken(review, overlay);
        }
    }
    return 0;
}

int apply_dry_run(struct draft_session *session, struct apply_counts *counts, struct error *err)
{
    int result = read_without_conflicts(session, false, err);
    if (result == -EACCES && owner_override_modes())
        result = read_without_conflicts(session, false, err);
    if (result < 0)
        return result;
    EACH_OVERLAY (overlay, &session->review) {
        counts->left += count_real(overlay, FATE_UNCHOSEN);
        EACH_CHANGE (change, overlay)
            counts->taken += entry_is_shown(change);
    }
    return 0;
}

static bool is_applied(const struct change *change)
{
    return change->acts;
}

static bool is_discarded(const struct change *change)
{
    return change->fate == FATE_CHOSEN && change_is_real(change) != 0;
}

static bool is_dropped(const struct change *change)
{
    return change->is_dropped && change_is_real(change) != 0;
}

/* A review drops some changes while it applies others. */
static int note_dropped(const struct draft_session *session, struct error *err)
{
    EACH_OVERLAY (overlay, &session->review) {
        EACH_CHANGE (change, overlay) {
            if (is_dropped(change))
                return audit_note_begin(session, "discard", is_dropped, err);
        }
    }
    return 0;
}

static bool takes_any(const struct review *review)
{
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            if (change->acts || change->is_dropped)
                return true;
        }
    }
    return false;
}

/* Without reading the draft. */
static bool has_content(const struct review *review)
{
    autofree char *folder = review_folder(review);
    autodir struct dir layers = dir_open(AT_FDCWD, folder);
    EACH_DIR_ENTRY (entry, &layers) {
        autofree char *path = path_join(entry->d_name, FORMAT_TREE);
        autoclose int tree = path ? file_open_beneath(layers.fd, path, O_PATH, 0, 0) : -1;
        if (tree >= 0 && !content_is_empty(tree))
            return true;
    }
    return false;
}

static int attempt(struct draft_session *session, bool discard, struct apply_counts *counts,
                   struct error *err)
{
    const struct review *review = &session->review;
    autojournal struct journal journal = {0};
    int result = transaction_begin(&journal, review, err);
    if (result < 0)
        return result;
    const char *action = discard ? "discard" : "apply";
    bool drops_all = discard && !*session->paths;
    result = drops_all ? audit_note_begin(session, action, NULL, err)
                       : prepare(session, discard, counts, err)
                             ?: audit_note_begin(session, action, discard ? is_discarded : is_applied, err);
    result = result ?: note_dropped(session, err);
    bool began = result == 0;
    struct keeping keeping = {discard ? ACTION_DISCARD : ACTION_APPLY,
                              drops_all ? 0 : counts->taken};
    if (drops_all ? has_content(review) : counts->taken || takes_any(review))
        journal.keeping = &keeping;
    if (began)
        result = drops_all ? transaction_commit_empty(&journal, err)
                           : transaction_commit(&journal, review, err);
    result = draft_session_end(session, &journal, action, began, result, err);
    if (result == 0 && keeping.failure.number)
        requester_note("this %s cannot be undone, nor can any earlier one: %s", action,
                       requester.is_confined ? strerror(keeping.failure.number)
                                             : keeping.failure.message);
    return result;
}

int apply_or_discard(struct draft_session *session, bool discard, struct apply_counts *counts,
                     struct error *err)
{
    int result = attempt(session, discard, counts, err);
    return result == -EACCES && owner_override_modes() ? attempt(session, discard, counts, err)
                                                       : result;
}
