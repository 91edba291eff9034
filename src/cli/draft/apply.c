/* sbxfs apply and sbxfs discard. */
#include <fcntl.h>

#include "cli/draft/commands.h"
#include "cli/draft/listing.h"
#include "cli/draft/notes.h"
#include "cli/draft/subject.h"
#include "draft/owner.h"
#include "draft/review/apply/rebuild.h"
#include "draft/review/apply/transaction.h"
#include "draft/review/commits/branch.h"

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

struct outcome {
    size_t taken, left;
};

static int prepare(struct subject *subject, bool discard, struct outcome *outcome,
                   struct error *err)
{
    const struct review *review = &subject->review;
    int result = subject_read(subject, discard, err);
    size_t conflicts = result < 0 ? 0 : subject_report_conflicts(subject);
    if (conflicts)
        return error_set(err, ECANCELED,
                         "nothing was applied; make the two sides agree, apply other paths, or "
                         "keep the host's version with: sbxfs discard %s PATH",
                         review->session);
    if (result == 0 && (result = rebuild_prepare(review, err)) > 0)
        result = subject_read(subject, discard, err);
    if (result < 0)
        return result;
    *outcome = (struct outcome){0};
    EACH_OVERLAY (overlay, review) {
        size_t left = count_real(overlay, FATE_UNCHOSEN);
        outcome->left += left;
        if (discard) {
            outcome->taken += count_real(overlay, FATE_CHOSEN);
            overlay->is_applied =
                faccessat(overlay->roots.folders.top, FORMAT_CHANGED, F_OK, 0) < 0;
        } else {
            EACH_CHANGE (change, overlay)
                outcome->taken += listing_shows(change);
            overlay->is_applied = !left && !branch_has_unsaved(review, overlay);
        }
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

static int attempt(struct subject *subject, bool discard, struct outcome *outcome,
                   struct error *err)
{
    const struct review *review = &subject->review;
    autojournal struct journal journal = {0};
    int result = transaction_begin(&journal, review, err);
    if (result < 0)
        return result;
    const char *action = discard ? "discard" : "apply";
    bool drops_all = discard && !*subject->paths;
    result = drops_all ? notes_begin(subject, action, NULL, err)
                       : prepare(subject, discard, outcome, err)
                             ?: notes_begin(subject, action, discard ? is_discarded : is_applied, err);
    bool began = result == 0;
    if (began)
        result = drops_all ? transaction_commit_empty(&journal, err)
                           : transaction_commit(&journal, review, err);
    struct error trouble;
    if (transaction_settle(&journal, &trouble) < 0) {
        if (result < 0)
            report("%s", err->message);
        return error_set(err, EIO, "%s; the next sbxfs command will try again", trouble.message);
    }
    if (result == 0)
        notes_add(subject->client, review->session, action, "finished");
    else if (began)
        notes_add(subject->client, review->session, action, "undone: %s", err->message);
    return result;
}

static int change_draft(struct subject *subject, const struct arguments *args, bool discard,
                        struct outcome *outcome, struct error *err)
{
    int result = subject_open(subject, args, true, err) ?: attempt(subject, discard, outcome, err);
    if (result == -EACCES && subject->lock >= 0 && owner_override_modes())
        result = attempt(subject, discard, outcome, err);
    return result;
}

int apply_main(const struct arguments *args)
{
    if (arguments_get(args, "branch"))
        return branch_main(args);
    SUBJECT(subject);
    struct outcome outcome = {0};
    struct error err;
    if (change_draft(&subject, args, false, &outcome, &err) < 0)
        return command_fail(&err);
    subject_report_left_out(&subject);
    if (outcome.taken)
        printf("applied %zu change%s", outcome.taken, plural(outcome.taken));
    else
        printf("nothing to apply");
    if (outcome.left)
        printf("; %zu more in the draft", outcome.left);
    putchar('\n');
    return 0;
}

int discard_main(const struct arguments *args)
{
    SUBJECT(subject);
    struct outcome outcome = {0};
    struct error err;
    if (change_draft(&subject, args, true, &outcome, &err) < 0)
        return command_fail(&err);
    if (*subject.paths)
        printf("discarded %zu change%s\n", outcome.taken, plural(outcome.taken));
    else
        printf("discarded the draft of session %s\n", subject.review.session);
    return 0;
}
