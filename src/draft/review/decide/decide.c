/*
 * What is kept and what is dropped are both chosen, so both leave the draft; only the first acts.
 * A file with undecided hunks is not chosen, but acts if a hunk is kept.
 */
#include "draft/review/decide/decide.h"

#include "base/path.h"
#include "draft/review/apply/apply.h"
#include "draft/review/decide/remainder.h"

struct decision_counts decide_count(const struct items *items)
{
    struct decision_counts counts = {0};
    EACH_ITEM (item, items) {
        unsigned decisions = item_decisions(item);
        counts.kept += (decisions & DECIDED_TO_APPLY) != 0;
        counts.dropped += (decisions & DECIDED(DECISION_DROP)) != 0;
        counts.undecided += (decisions & DECIDED(DECISION_NONE)) != 0;
    }
    return counts;
}

static void replace_result(struct change *change, struct side result, bool acts)
{
    free(change->result.data);
    change->result = result;
    change->acts = acts;
}

static void settle(struct change *change, unsigned decisions)
{
    change->is_decided = true;
    change->decisions = decisions;
    change->conflict = NULL;
    change->fate = decisions & DECIDED(DECISION_NONE) ? FATE_UNCHOSEN : FATE_CHOSEN;
    change->is_dropped = decisions & DECIDED(DECISION_DROP);
    if (!(decisions & DECIDED_TO_APPLY))
        replace_result(change, change->host, false);
}

static enum decision mode_decision(const struct item *item)
{
    EACH_HUNK (hunk, &item->hunks) {
        if (hunk->kind == HUNK_MODE)
            return hunk->decision;
    }
    return DECISION_KEEP;
}

static int leave_remainder(const struct item *item, struct texts *next)
{
    struct change *change = item->change;
    struct remainder *remainder = change->remainder = calloc(1, sizeof *remainder);
    if (!remainder)
        return -ENOMEM;
    enum decision mode = mode_decision(item);
    mode_t old_mode = item->old->base.mode, new_mode = change->draft.mode;
    /* A rename that is only guessed, and is not kept, is a new file without a base. */
    remainder->base_of = item_decisions(item) & DECIDED_TO_APPLY ? change
                         : change->guessed_from                  ? NULL
                                                                 : item->old;
    remainder->base = next->of[TEXT_BASE];
    remainder->base_mode = mode == DECISION_KEEP ? new_mode : old_mode;
    remainder->draft = next->of[TEXT_DRAFT];
    remainder->draft_mode = mode == DECISION_DROP ? old_mode : new_mode;
    next->of[TEXT_BASE] = next->of[TEXT_DRAFT] = (struct buffer){0};
    return 0;
}

/* From the very bytes that have the digest of what was shown. */
static int take_hunks(const struct item *item)
{
    struct change *change = item->change;
    TEXTS(texts);
    TEXTS(next);
    int result = item_read(item, &texts) ?: hunks_carry_out(&texts, &item->hunks, &next);
    result = result ?: leave_remainder(item, &next);
    if (result < 0)
        return result;
    struct side merged = {SIDE_MEMORY, .size = next.of[TEXT_HOST].length};
    merged.mode = mode_decision(item) == DECISION_KEEP ? item->new_mode : item->entry.old->mode;
    merged.data = buffer_steal(&next.of[TEXT_HOST]);
    replace_result(change, merged, true);
    change->is_merged = true;
    return 0;
}

/* The rename is decided with its new name. A lost directory's old name keeps its conflict alive. */
static void settle_old_name(const struct item *item, unsigned decisions)
{
    struct change *change = item->change, *old = change->from ?: change->guessed_from;
    decisions = decisions & DECIDED_TO_APPLY         ? DECIDED(DECISION_KEEP)
                : decisions & DECIDED(DECISION_NONE) ? DECIDED(DECISION_NONE)
                                                     : DECIDED(DECISION_DROP);
    if (old) {
        settle(old, decisions);
        if (change->from && old != item->old)
            change_unpair(change);
        else if (decisions & DECIDED_TO_APPLY)
            replace_result(old, (struct side){SIDE_NONE}, true);
    }
    const struct change *lost = change->has_lost_origin ? change_source(change) : NULL;
    for (struct change *each = (struct change *)lost; each && path_below(each->path, lost->path);
         each = each->hh.next) {
        if (!each->item && !each->to && !each->guessed_to && each->fate == FATE_CHOSEN)
            settle(each, decisions);
    }
}

static int settle_item(const struct item *item)
{
    struct change *change = item->change;
    unsigned decisions = item_decisions(item);
    bool is_whole = !(decisions & (decisions - 1)), applies = decisions & DECIDED_TO_APPLY;
    bool has_base = item->sides[TEXT_BASE] != item->sides[TEXT_HOST];
    if (!is_whole || (applies && change->conflict && has_base)) {
        int result = take_hunks(item);
        if (result < 0)
            return result;
    } else if (applies && change->conflict) {
        replace_result(change, change->draft, true);
        change->is_merged = false;
    }
    settle(change, decisions);
    settle_old_name(item, decisions);
    return 0;
}

/* A directory that is not shown comes with its first file, and goes with its last. */
static void follow_content(struct change *dir)
{
    unsigned below = dir->decisions;
    bool is_removed = !side_exists(&dir->draft) && side_is_dir(&dir->base);
    bool is_open = dir->fate == FATE_CHOSEN && (is_removed || !(below & DECIDED_TO_APPLY));
    if (is_open && below & DECIDED(DECISION_NONE))
        settle(dir, DECIDED(DECISION_NONE));
    if (below & DECIDED(DECISION_DROP) && (is_removed || (is_open && !dir->is_decided)))
        settle(dir, DECIDED(DECISION_DROP));
    dir->decisions = below;
}

static void settle_directories(struct overlay *overlay)
{
    EACH_CHANGE_BACKWARDS (change, overlay) {
        if (!change->is_decided) {
            replace_result(change, change->host, false);
            if (change->fate == FATE_UNCHOSEN && change_is_candidate(change))
                change->decisions |= DECIDED(DECISION_NONE);
            follow_content(change);
        }
        change->has_acting_child = change->has_unchosen_child = false;
        struct change *parent = change->parent;
        if (parent && !parent->is_decided)
            parent->decisions |= change->decisions;
    }
}

static int refuse(const struct change *change, const char *why, struct error *err)
{
    return error_set(err, ECANCELED, "nothing was applied: %s: %s", change->path, why);
}

/* Renames tie together what lies in different directories, so the groups do not cover all. */
static int check_decisions(const struct overlay *overlay, struct error *err)
{
    EACH_CHANGE (change, overlay) {
        const struct change *parent = change->parent;
        if (change->conflict)
            return refuse(change, change->conflict, err);
        if (change->acts && change->is_decided && !(change->decisions & DECIDED_TO_APPLY))
            return refuse(change, "something in it is kept, so it must be kept too", err);
        if (parent && change->is_dropped && side_exists(&change->base) &&
            side_is_blob(&parent->draft) && !parent->is_dropped)
            return refuse(parent, "it is no directory in the draft, so it must be dropped too",
                          err);
    }
    return 0;
}

static int settle_all(const struct items *items, struct error *err)
{
    struct review *review = items->review;
    EACH_ITEM (item, items) {
        int result = settle_item(item);
        if (result < 0)
            return change_fail(item->change, result, "read", err);
    }
    EACH_OVERLAY (overlay, review)
        settle_directories(overlay);
    int result = review_resolve(review, err);
    EACH_OVERLAY (overlay, review)
        result = result ?: check_decisions(overlay, err);
    return result;
}

static int impose_decisions(struct draft_session *session, struct error *err)
{
    AUTO(items_free) struct items items = {0};
    int result = items_list(&items, &session->review, err);
    size_t lost = result < 0 ? 0 : items_carry_over(&items, session->context);
    if (lost)
        return error_set(err, ESTALE,
                         "nothing was applied: %zu of the files that you decided on changed "
                         "meanwhile, in the draft or on the host",
                         lost);
    return result ?: settle_all(&items, err);
}

int decide_apply(struct draft_session *session, const struct items *shown, struct error *err)
{
    session->after_read = impose_decisions;
    session->context = (void *)shown;
    return apply_or_discard(session, false, &(struct apply_counts){0}, err);
}
