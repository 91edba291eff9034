/* What differs between two drafts, as the changes that would turn the older into the newer. */
#include "draft/review/review.h"

static struct overlay *find_twin(const struct review *review, const struct overlay *overlay)
{
    EACH_OVERLAY (each, review) {
        if (strcmp(each->manifest.mount_path, overlay->manifest.mount_path) == 0 &&
            strcmp(each->manifest.host_dir, overlay->manifest.host_dir) == 0)
            return each;
    }
    return NULL;
}

static bool is_asked_for(const struct change *change)
{
    return change && change->fate == FATE_CHOSEN && change_is_candidate(change);
}

/* Finds out what the newer draft shows at each path that the older has changed. */
static int add_paths(const struct review *newer, const struct overlay *older, struct error *err)
{
    struct overlay *twin = find_twin(newer, older);
    EACH_CHANGE (change, older) {
        if (!is_asked_for(change))
            continue;
        if (!twin)
            return error_set(err, EINVAL, "session %s has no draft of %s to compare with",
                             newer->session, older->manifest.host_dir);
        struct change *added;
        int result = overlay_add(twin, change->path, &added);
        if (result < 0)
            return change_fail(change, result, "look at", err);
    }
    if (twin)
        overlay_sort(twin);
    return 0;
}

/* What the draft `overlay` shows at the path of `change`, which is another draft's. */
static int find_shown(const struct overlay *overlay, const struct change *change, struct side *side)
{
    const struct change *own = overlay_find(overlay, change->path);
    *side = own ? own->draft : (struct side){SIDE_NONE};
    if (own)
        return 0;
    for (const struct change *above = change->parent; !own; above = above->parent)
        own = overlay_find(overlay, above->path);
    return own->shows_host && side_is_dir(&own->draft)
               ? side_below(side, &overlay->roots, change->path)
               : 0;
}

static int compare(struct change *change, const struct overlay *older)
{
    change->from = change->to = NULL;
    change->result = change->draft;
    bool is_asked =
        is_asked_for(change) || (older && is_asked_for(overlay_find(older, change->path)));
    change->host = change->base;
    int result = older && is_asked ? find_shown(older, change, &change->host) : 0;
    if (result < 0 || !is_asked || (result = side_same(&change->host, &change->result)) < 0)
        return result;
    change->acts = !result;
    if (change->acts && change->parent)
        change->parent->has_acting_child = true;
    return is_asked;
}

/* Whether one draft ignores, and so may have left deferred, what the other shows. */
static bool lacks_content(const struct review *review, const struct review *other)
{
    EACH_OVERLAY (overlay, other) {
        const struct overlay *twin = find_twin(review, overlay);
        EACH_CHANGE (change, overlay) {
            const struct change *own =
                twin && is_asked_for(change) ? overlay_find(twin, change->path) : NULL;
            if (own && own->ignored)
                return review->leaves_deferred;
        }
    }
    return false;
}

static int read_both(struct review *newer, struct review *older, char *const *paths,
                     struct error *err)
{
    return review_read(older, paths, false, err) ?: review_read(newer, paths, false, err);
}

int review_against(struct review *newer, struct review *older, char *const *paths,
                   struct error *err)
{
    older->is_compared = newer->is_compared = true;
    int result = read_both(newer, older, paths, err);
    if (result == 0 && (lacks_content(newer, older) || lacks_content(older, newer))) {
        older->is_only_shown = newer->is_only_shown = false;
        result = read_both(newer, older, paths, err);
    }
    EACH_OVERLAY (overlay, older)
        result = result ?: add_paths(newer, overlay, err);
    if (result < 0)
        return result;
    bool has_any = false;
    EACH_OVERLAY (overlay, newer) {
        const struct overlay *twin = find_twin(older, overlay);
        EACH_CHANGE (change, overlay) {
            if ((result = compare(change, twin)) < 0)
                return change_fail(change, result, "compare", err);
            has_any |= result;
        }
        rename_guess_by_content(overlay);
    }
    newer->is_resolved = true;
    return has_any || !*paths
               ? 0
               : error_set(err, ENOENT, "neither draft has a change at \"%s\"", *paths);
}
