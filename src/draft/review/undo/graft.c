/*
 * Joining two layers that rebuild_layer() has just made. In both, each directory shows the host's
 * of the same path, so their trees can be joined name by name. A file whose origin is left behind
 * keeps a tag that matches nothing, and counts as one with which the session replaced the host's.
 */
#include "base/file.h"
#include "base/path.h"
#include "base/tree.h"
#include "draft/content.h"
#include "draft/review/apply/steps.h"
#include "draft/review/undo/internal.h"

struct grafting {
    struct folders from, to;
    const struct overlay *later, *earlier;
    bool hides_new;
};

static void grafting_free(struct grafting *grafting)
{
    grafting->from.top = grafting->to.top = -1;
    folders_close(&grafting->from);
    folders_close(&grafting->to);
}

/* Whether the earlier work made it, and the later removed it. */
static bool has_vanished(const struct grafting *grafting, const struct change *later)
{
    const struct change *earlier = overlay_find(grafting->earlier, later->path);
    return earlier && change_stays(earlier) && !side_exists(&earlier->base) &&
           !side_exists(&later->draft);
}

/* What lay in a directory that has gone over whole is not found any more. */
static int graft_name(const struct grafting *grafting, const struct change *change)
{
    const char *name = path_name(change->path);
    autoclose int from = content_open_parent(grafting->from.tree, change->path);
    struct stat later, earlier;
    if (from < 0)
        return content_is_gone(from) ? 0 : from;
    if (fstatat(from, name, &later, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
        return errno == ENOENT ? 0 : -errno;
    autoclose int there = file_open_beneath(grafting->to.tree, change->path, O_PATH, 0, 0);
    if (there >= 0 && fstat(there, &earlier) == 0 && S_ISDIR(earlier.st_mode) &&
        S_ISDIR(later.st_mode))
        return change_stays(change) ? steps_set_mode(there, later.st_mode) : 0;
    if (there >= 0 && only_removes(change))
        return tree_remove(from, name);
    autoclose int to = content_open_parent(grafting->to.tree, change->path);
    int result = to < 0 ? to : there < 0 ? 0 : tree_remove(to, name);
    if (format_is_whiteout(later.st_mode) && !grafting->hides_new && has_vanished(grafting, change))
        return result;
    return result ?: steps_move(from, name, to, name);
}

/* Moves the entries that `to` lacks. */
static int move_missing(int from, int to)
{
    autodir struct dir list = dir_open_sorted(from, ".");
    EACH_DIR_ENTRY (entry, &list) {
        int result = steps_move(from, entry->d_name, to, entry->d_name);
        if (result < 0 && result != -EEXIST)
            return result;
    }
    return list.error;
}

static int graft_origins(const struct grafting *grafting)
{
    const struct folders *from = &grafting->from, *to = &grafting->to;
    /* Where the earlier work is back, the host has what that found, even if that was nothing. */
    EACH_CHANGE (change, grafting->earlier) {
        const struct change *twin = overlay_find(grafting->later, change->path);
        bool is_needed = grafting->hides_new && twin && has_vanished(grafting, twin);
        if (change_stays(change) && !is_needed &&
            unlinkat(from->base, origin_name(origin_key(change->path)).text, 0) < 0 &&
            errno != ENOENT)
            return -errno;
    }
    int result = move_missing(from->base, to->base) ?: move_missing(from->links, to->links);
    autodir struct dir both = dir_open(from->links, "");
    EACH_DIR_ENTRY (entry, &both) {
        autoclose int one =
            file_open_beneath(from->links, entry->d_name, O_PATH | O_DIRECTORY, 0, 0);
        autoclose int other =
            file_open_beneath(to->links, entry->d_name, O_PATH | O_DIRECTORY, 0, 0);
        if (result == 0 && one >= 0 && other >= 0)
            result = move_missing(one, other);
    }
    return result ?: both.error;
}

int graft_layer(const struct overlay *overlay, int later, const struct overlay *earlier, int top,
                bool hides_new, struct error *err)
{
    AUTO(grafting_free)
    struct grafting grafting = {
        {-1, -1, -1, -1, -1}, {-1, -1, -1, -1, -1}, overlay, earlier, hides_new};
    int result = folders_open(later, &grafting.from, false) ?: folders_open(top, &grafting.to, false) ?: graft_origins(&grafting);
    if (result < 0)
        return change_fail(overlay->changes, result, "restore the draft of", err);
    EACH_CHANGE (change, overlay) {
        if ((result = graft_name(&grafting, change)) < 0)
            return change_fail(change, result, "keep in the draft", err);
    }
    return 0;
}
