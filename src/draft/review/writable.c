#include "draft/review/writable.h"

#include "base/path.h"
#include "draft/review/repository.h"
#include "draft/review/requester.h"

static bool may_write(struct judge *judge, const char *path, unsigned fold, mode_t mode)
{
    /* A symlink has to pass both as a file and as the directory that it could stand in for. */
    for (int is_dir = S_ISDIR(mode); mode && is_dir <= (S_ISDIR(mode) || S_ISLNK(mode)); is_dir++) {
        if (judge_path(judge, path, fold | (is_dir ? JUDGE_DIR : 0)).level < VERDICT_WRITE)
            return false;
    }
    return true;
}

static bool rules_allow(struct judge *judge, const char *path, unsigned fold, mode_t old,
                        mode_t new)
{
    struct verdict verdict = judge_path(judge, path, fold | (S_ISREG(old) ? 0 : JUDGE_DIR));
    if ((old && (old & S_IFMT) != (new &S_IFMT) && verdict.immovable) ||
        (S_ISLNK(new) && verdict.above_rule))
        return false;
    return may_write(judge, path, fold, old) && may_write(judge, path, fold, new);
}

static unsigned find_fold(const char *dir)
{
    struct source *source = source_open_directory(dir);
    unsigned fold = source ? scan_find_fold(source, "") : JUDGE_FOLD;
    source_free(source);
    return fold;
}

bool writable_allows(struct review *review, const char *dir, const char *path, mode_t old,
                     mode_t new)
{
    if (!requester.client)
        return true;
    struct judge *judge = review->find_judge(review, &(struct error){0});
    autofree char *on_host = judge ? path_join(dir, path) : NULL;
    const char *mount;
    const json_t *value;
    json_object_foreach ((json_t *)requester.mounts, mount, value) {
        const char *source = json_string_value(value);
        const char *rest = on_host && source ? path_below(on_host, source) : NULL;
        autofree char *shown = rest ? path_join(mount, rest) : NULL;
        if (shown && requester_mount_serves(mount, shown) &&
            rules_allow(judge, shown, find_fold(source), old, new))
            return true;
    }
    return false;
}

bool writable_allows_branch(struct review *review, const struct repository *repository,
                            const char *name)
{
    autofree char *ref = path_join("refs/heads", name);
    return !requester.client || (ref && repository->common &&
                                 writable_allows(review, repository->common, ref, 0, S_IFREG));
}

/* A read-only file moves with a directory that the session may rename; see moved.c. */
static bool only_goes_along(const struct change *change, struct judge *judge, unsigned fold)
{
    if (!change_is_moved(change) || !side_is_borrowed(&change->draft) || side_exists(&change->host))
        return false;
    const struct change *dir = change->parent;
    while (side_is_borrowed(&dir->draft) && dir->parent)
        dir = dir->parent;
    const char *mount = change->overlay->manifest.mount_path;
    autofree char *from = change_is_moved(dir) ? path_join(mount, dir->source) : NULL;
    autofree char *to = path_join(mount, dir->path);
    return from && to && rules_allow(judge, from, fold, S_IFDIR, 0) &&
           rules_allow(judge, to, fold, 0, S_IFDIR);
}

static void mark_overlay(struct overlay *overlay, struct judge *judge)
{
    static const char refusal[] = WRITABLE_REFUSAL;
    unsigned fold = scan_find_fold(overlay->roots.host, "");
    EACH_CHANGE (change, overlay) {
        if (!change->acts || change->conflict || only_goes_along(change, judge, fold))
            continue;
        autofree char *path = path_join(overlay->manifest.mount_path, change->path);
        if (!path || !rules_allow(judge, path, fold, change->host.mode, change->result.mode))
            change->conflict = refusal;
    }
    EACH_CHANGE (change, overlay) {
        struct change *origin = only_goes_along(change, judge, fold) ? change_source(change) : NULL;
        if (origin && origin->conflict == refusal && !side_exists(&origin->result))
            origin->conflict = NULL;
        /* A rename is one item. */
        if (change->from && change->from->conflict == refusal)
            change->conflict = steal_pointer(&change->from->conflict);
    }
}

int writable_mark_conflicts(struct review *review, struct error *err)
{
    if (!requester.client || !review->overlays)
        return 0;
    struct judge *judge = review->find_judge(review, err);
    if (!judge)
        return error_set(err, EINVAL, "%s", err->message);
    EACH_OVERLAY (overlay, review)
        mark_overlay(overlay, judge);
    return 0;
}
