/*
 * Which changes a confined requester is not shown. The session could read each file when it changed
 * it, but the rules or the host's permissions may have changed since, and a renamed directory
 * takes hidden files along.
 */
#include "base/path.h"
#include "draft/review/requester.h"
#include "draft/review/review.h"

static bool is_in_groups(gid_t gid)
{
    const json_t *groups = json_object_get(requester.user, "groups");
    for (size_t i = 0; i < json_array_size(groups); i++) {
        if (json_integer_value(json_array_get(groups, i)) == gid)
            return true;
    }
    return false;
}

/* `bit` is S_IROTH or S_IXOTH. An owner could change the mode. */
static bool user_may(const struct side *side, mode_t bit)
{
    uid_t uid = (uid_t)json_get_integer(requester.user, "uid");
    return uid == 0 || uid == side->uid ||
           (side->mode & (is_in_groups(side->gid) ? bit << 3 : bit));
}

static bool host_lets_read(const struct change *change)
{
    const struct change *parent = change->parent;
    if (parent && side_is_dir(&parent->host) && !user_may(&parent->host, S_IXOTH))
        return false;
    return !S_ISREG(change->host.mode) || user_may(&change->host, S_IROTH);
}

static bool rules_let_read(const struct change *change, struct judge *judge, unsigned fold)
{
    autofree char *path = path_join(change->overlay->manifest.mount_path, change->path);
    const struct side *sides[] = {&change->base, &change->draft, &change->host};
    for (size_t i = 0; path && i < ARRAY_SIZE(sides); i++) {
        bool is_dir = side_is_dir(sides[i]);
        if (side_exists(sides[i]) &&
            judge_path(judge, path, fold | (is_dir ? JUDGE_DIR : 0)).level <
                (is_dir ? VERDICT_PASSAGE : VERDICT_READ))
            return false;
    }
    return path != NULL;
}

/* The policy may have given the mount's path to another source. */
static bool is_mounted(const struct manifest *manifest)
{
    const char *source = json_get_string(requester.mounts, manifest->mount_path);
    return source && strcmp(source, manifest->host_dir) == 0;
}

static void mark_overlay(struct overlay *overlay, struct judge *judge)
{
    unsigned fold = scan_find_fold(overlay->roots.host, "");
    EACH_CHANGE (change, overlay) {
        change->is_withheld =
            (change->parent ? change->parent->is_withheld : !is_mounted(&overlay->manifest)) ||
            !host_lets_read(change) || !rules_let_read(change, judge, fold);
    }
    /* A rename shows, and merges, what the host has under the old name. */
    EACH_CHANGE (change, overlay) {
        const struct change *origin = change->from ?: change_source(change);
        change->is_withheld |= origin && origin->is_withheld;
        if (change->from)
            change->from->is_withheld = change->is_withheld;
    }
}

int withheld_mark(struct review *review, struct error *err)
{
    if (!requester.is_confined || !review->overlays)
        return 0;
    struct judge *judge = review->find_judge(review, err);
    if (!judge)
        return error_set(err, EINVAL, "%s", err->message);
    EACH_OVERLAY (overlay, review)
        mark_overlay(overlay, judge);
    return 0;
}
