/* Bringing the session's version of each path together with the host's. */
#include <fcntl.h>
#include <string.h>

#include "draft/content.h"
#include "draft/review/progress.h"
#include "draft/review/review.h"
#include "draft/review/text_merge.h"

enum {
    READ_ALL_MAX = 1000, /* changes; in a larger draft, a file that is only removed may go unread */
    MERGE_SIZE_MAX = 64 << 20,
    PINNED_MERGE_SIZE_MAX = 1023 << 20, /* as in git itself */
};

int change_is_real(const struct change *change)
{
    int same = change_is_candidate(change) ? side_same(&change->base, &change->draft) : 1;
    return same < 0 ? same : !same;
}

static int conflict(struct change *change, const char *why)
{
    change->conflict = why;
    return 0;
}

static void set_result(struct change *change, struct side result)
{
    change->result = result;
    change->acts = true;
}

static int merge_text(struct change *change, const struct side *base, const struct side *host,
                      struct side *merged)
{
    const struct side *sides[] = {base, host, &change->draft};
    uint64_t limit = change->overlay->roots.snapshot ? PINNED_MERGE_SIZE_MAX : MERGE_SIZE_MAX;
    if (base->where == SIDE_LOST || host->size > limit || change->draft.size > limit ||
        base->size > limit)
        return conflict(change, "both changed it, and it is too large to merge");
    autobuffer struct buffer first = {0}, second = {0}, third = {0};
    struct buffer *texts[] = {&first, &second, &third};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        int result = side_read(sides[i], texts[i]);
        if (result < 0)
            return result;
        if (memchr(texts[i]->data, '\0', texts[i]->length))
            return conflict(change, "both changed it, and it is not text");
    }
    autobuffer struct buffer text = {0};
    int clean = text_merge(&first, &second, &third, &text);
    if (clean < 0)
        return clean;
    if (!clean && !change->overlay->with_markers)
        return conflict(change, "both changed the same lines");
    change->has_markers = !clean;
    merged->where = SIDE_MEMORY;
    merged->size = text.length;
    merged->data = buffer_steal(&text);
    return 0;
}

/* All three exist and have one type. For a rename, the first two are of the old name. */
static int merge(struct change *change, const struct side *base, const struct side *host)
{
    const struct side *draft = &change->draft;
    struct side merged = *draft;
    int host_is_old = side_same_content(base, host);
    int draft_is_old = host_is_old ? 0 : side_same_content(base, draft);
    int agree = host_is_old || draft_is_old ? 0 : side_same_content(host, draft);
    int result = host_is_old < 0 ? host_is_old : draft_is_old < 0 ? draft_is_old : agree;
    if (result < 0)
        return result;
    change->is_merged = !host_is_old && !agree;
    if (draft_is_old) {
        merged = *host;
    } else if (!host_is_old && !agree) {
        result = S_ISREG(draft->mode) ? merge_text(change, base, host, &merged)
                                      : conflict(change, "both changed where it points");
        if (result < 0 || change->conflict)
            return result;
    }
    merged.mode = merge_modes(base->mode, host->mode, draft->mode);
    set_result(change, merged);
    result = side_same(&merged, &change->host);
    change->acts = result == 0;
    return result < 0 ? result : 0;
}

/* Two new files are merged as changes of an empty one. */
static int mark_both_made(struct change *change)
{
    struct side merged = change->host;
    int result = merge_text(change, &change->base, &change->host, &merged);
    if (result < 0 || change->conflict)
        return result;
    change->is_merged = true;
    set_result(change, merged);
    return 0;
}

/*
 * Whether the host's file is the base, going by its inode and times as git does. A change in the
 * tick of the last one could leave those as they were, so that must lie before the origin's serial,
 * which is no later than the time at which the origin was recorded.
 */
static bool has_stamp_of_base(const struct change *change)
{
    const struct origin *origin = &change->origin;
    const struct side *host = &change->host;
    uint64_t tick_ns = origin->ctime_ns % 1000000000 ? 20000000 : 2000000000;
    return origin->path && side_is_blob(host) && host->mode == change->base.mode &&
           host->ino == origin->ino && host->size == origin->size &&
           host->mtime_ns == origin->mtime_ns && host->ctime_ns == origin->ctime_ns &&
           (origin->ctime_ns + tick_ns < origin->serial || host->size == 0);
}

static int resolve_alone(struct change *change)
{
    const struct side *base = &change->base, *host = &change->host, *draft = &change->draft;
    int result = change_is_real(change);
    if (result <= 0)
        return result;
    if (!side_exists(draft) && HASH_COUNT(change->overlay->changes) > READ_ALL_MAX &&
        has_stamp_of_base(change)) {
        set_result(change, *draft);
        return 0;
    }
    if (side_same_type(base, host) && side_same_type(base, draft))
        return merge(change, base, host);
    /* A directory that both made, or that the session passed through before the host took it. */
    if (side_is_dir(draft) && (side_is_dir(host) || (side_is_dir(base) && !side_exists(host))))
        return 0;
    if ((result = side_same_content(host, draft)) != 0)
        return result < 0 ? result
               : side_git_mode(host) == side_git_mode(draft)
                   ? 0
                   : conflict(change, "both made it, with different modes");
    if ((result = side_is_dir(base) ? side_is_dir(host) : side_same(base, host)) != 0) {
        set_result(change, *draft);
        return result < 0 ? result : 0;
    }
    if (change->overlay->with_markers && !side_exists(base) && S_ISREG(host->mode) &&
        side_same_type(host, draft) && side_git_mode(host) == side_git_mode(draft))
        return mark_both_made(change);
    return conflict(change, !side_exists(base)    ? "both made it, with different content"
                            : !side_exists(host)  ? "the draft changed it, and the host removed it"
                            : !side_exists(draft) ? "the draft removed it, and the host changed it"
                                                  : "both changed it, and one changed its type");
}

static int resolve(struct change *change)
{
    struct change *from = change->from;
    if (change->has_lost_origin)
        return conflict(change,
                        "the draft renamed it, and the host renamed or removed the original");
    if (change->to)
        return 0;
    if (!from)
        return resolve_alone(change);
    if (!side_same_type(&from->base, &from->host))
        return conflict(change,
                        "the draft renamed it, and the host removed or replaced the original");
    int result = merge(change, &from->base, &from->host);
    if (!change->conflict)
        set_result(from, (struct side){SIDE_NONE});
    return result;
}

/* What is put into a directory needs one there, and above all not a symlink. */
static void provide_parent(struct change *change)
{
    struct change *parent = change->parent;
    if (side_is_dir(&parent->result) || parent->conflict)
        return;
    int untouched = side_exists(&parent->host) ? side_same(&parent->base, &parent->host) : 1;
    if (untouched <= 0) {
        parent->conflict = "the draft has files in it, and on the host it is no directory";
        return;
    }
    parent->fate = FATE_CHOSEN;
    set_result(parent, parent->draft);
}

static int survives(void *context, const char *name, unsigned char type UNUSED, ino_t ino UNUSED)
{
    const struct change *dir = context;
    autofree char *path = content_join(dir->path, name);
    const struct change *change = path ? overlay_find(dir->overlay, path) : NULL;
    return !path ? -ENOMEM : !change || !change->acts || side_exists(&change->result);
}

/* 1 if something stays in the host's directory, else 0. */
static int find_survivor(struct change *dir)
{
    struct source *host = dir->overlay->roots.host;
    struct source_dir *list;
    int result = host->ops->dir_open(host, dir->path, &list);
    if (result < 0)
        return result;
    result = list->ops->dir_list(list, survives, dir);
    list->ops->dir_close(list);
    return result;
}

/* A directory goes only if all in it does. */
static int spare_directory(struct change *change)
{
    int result = find_survivor(change);
    if (result <= 0)
        return result;
    if (side_exists(&change->result))
        change->conflict = "the draft replaced this directory, and the host has other files in it";
    else if (change->has_unchosen_child)
        change->fate = FATE_UNCHOSEN; /* so that it stays removed in the draft */
    change->result = change->host;
    change->acts = false;
    return 0;
}

static int resolve_overlay(struct overlay *overlay, struct error *err)
{
    EACH_CHANGE (change, overlay) {
        if (!change->is_decided)
            change->result = change->host;
        /* A directory moves file by file, and a name that the host has taken is a case apart. */
        if (change->from && (side_is_dir(&change->draft) || side_exists(&change->host)))
            change_unpair(change);
    }
    size_t done = 0;
    EACH_CHANGE (change, overlay) {
        review_progress("comparing", done++, HASH_COUNT(overlay->changes));
        int result = change->fate == FATE_CHOSEN && !change->is_decided ? resolve(change) : 0;
        if (result < 0)
            return change_fail(change, result, "compare", err);
    }
    EACH_CHANGE_BACKWARDS (change, overlay) {
        if (change->acts && side_is_dir(&change->host) && !side_is_dir(&change->result)) {
            int result = spare_directory(change);
            if (result < 0)
                return change_fail(change, result, "list", err);
        }
        if (change->parent && change->fate == FATE_UNCHOSEN && change_is_candidate(change))
            change->parent->has_unchosen_child = true;
        if (!change->acts || !change->parent)
            continue;
        change->parent->has_acting_child = true;
        if (side_exists(&change->result))
            provide_parent(change);
    }
    return 0;
}

int review_resolve(struct review *review, struct error *err)
{
    int result = 0;
    EACH_OVERLAY (overlay, review) {
        overlay->with_markers = review->with_markers;
        result = result ?: resolve_overlay(overlay, err);
    }
    review->is_resolved = result == 0;
    return result;
}
