#include "draft/review/apply/rebuild.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "draft/content.h"
#include "draft/layer/layer.h"
#include "draft/pin/applied.h"
#include "draft/review/decide/remainder.h"
#include "draft/review/progress.h"
#include "draft/snapshot/snapshot.h"

static bool needs_copy(const struct change *change)
{
    if (!change->covered || !side_is_borrowed(&change->draft))
        return false;
    return change_stays(change) || change_stays(change_source(change));
}

static struct source *open_layer(const struct review *review, const struct overlay *overlay,
                                 struct error *err)
{
    const struct manifest *manifest = &overlay->manifest;
    autofree char *folder = review_folder(review);
    autofree char *dir = folder ? path_join(folder, overlay->name) : NULL;
    struct source *host = dir ? source_open_directory(manifest->host_dir) : NULL;
    if (!host) {
        change_fail(overlay->changes, errno, "open", err);
        return NULL;
    }
    struct draft_options options = {
        dir,       manifest->mount_path, manifest->host_dir,
        geteuid(), .is_holder = true,    .workspace = review->workspace};
    return draft_open(host, &options, err);
}

int rebuild_prepare(const struct review *review, struct error *err)
{
    int result = 0;
    EACH_OVERLAY (overlay, review) {
        struct source *layer = NULL;
        EACH_CHANGE (change, overlay) {
            if (result < 0 || !needs_copy(change))
                continue;
            if (!layer && !(layer = open_layer(review, overlay, err)))
                return -err->number;
            struct source_file file;
            autoclose int fd = layer->ops->open(layer, change->path, O_PATH, 0, true, &file);
            result = fd < 0 ? change_fail(change, fd, "keep in the draft", err) : 1;
        }
        source_free(layer);
    }
    return result;
}

struct building {
    const struct folders *old;
    struct folders new;
    struct source *below; /* the next layer */
    uint64_t serial;
};

static int link_if_there(int from, int to, const char *name)
{
    return linkat(from, name, to, name, 0) == 0 || errno == ENOENT || errno == EEXIST ? 0 : -errno;
}

/* A host file with several names keeps its count of covered ones, and the copy that they share. */
static int keep_shared(const struct building *building, const struct origin *origin,
                       const char *name)
{
    struct short_name folder = origin_links_name(origin);
    autofree char *path = content_join(folder.text, name);
    if (mkdirat(building->new.links, folder.text, 0700) < 0 && errno != EEXIST)
        return -errno;
    return path ? link_if_there(building->old->links, building->new.links, path) : -ENOMEM;
}

static int keep_shared_copy(const struct building *building, const struct change *change)
{
    const struct change *source = change_source(change);
    if (!source || !source->origin.path || source->origin.nlink < 2 || !change_stays(source))
        return 0;
    return keep_shared(building, &source->origin, FORMAT_LINKS_COPY);
}

static int keep_origin(const struct building *building, const struct change *change)
{
    const struct origin *origin = &change->origin;
    if (!origin->path)
        return 0;
    /* What a moved directory showed has been copied, so the next layer has only removed ones. */
    if (S_ISDIR(origin->mode) && !change->tied) {
        struct origin removed = *origin;
        removed.serial = ORIGIN_REMOVED;
        return origin_write(building->new.base, &removed, NULL);
    }
    struct short_name name = origin_name(origin_key(origin->path));
    int result = link_if_there(building->old->base, building->new.base, name.text);
    bool is_shared = !S_ISDIR(origin->mode) && origin->nlink > 1;
    return result == 0 && is_shared ? keep_shared(building, origin, name.text) : result;
}

static int keep_file(const struct building *building, const struct change *change, int parent)
{
    const char *name = path_name(change->path);
    autoclose int old = content_open_parent(building->old->tree, change->path);
    if (old < 0 || linkat(old, name, parent, name, 0) < 0)
        return old < 0 ? old : -errno;
    struct stat st = {.st_ino = change->draft.ino, .st_nlink = 1};
    struct tag tag;
    int result =
        !S_ISREG(change->draft.mode) && tag_read_by_inode(building->old->links, &st, &tag) == 0
            ? tag_write_by_inode(building->new.links, parent, name, tag)
            : 0;
    if (result == 0 && change->remainder)
        result = remainder_store(change, &building->new, parent);
    return result ?: keep_shared_copy(building, change);
}

/*
 * Lets the host's directory `host` show in `dir`. One that the session made needs no tag for that,
 * and with one it would count as a change of the host's directory.
 */
static int tie_to_host(struct building *building, const struct change *change, int dir, int host)
{
    const struct change *source = change_source(change);
    if (source && source->tied == change)
        return keep_origin(building, change)
                   ?: tag_write(dir, (struct tag){origin_key(source->path), source->origin.serial});
    struct origin origin = change->origin;
    int result = 0;
    if (change_stays(change) && side_is_dir(&change->draft)) {
        if (!origin.path || !S_ISDIR(origin.mode))
            return keep_origin(building, change);
    } else if (host >= 0) {
        origin = (struct origin){.path = (char *)change->path};
        result = snapshot_stamp(building->below, change->path, host,
                                change->overlay->roots.host_dev, &origin);
    } else {
        return 0;
    }
    origin.serial = building->serial++;
    return result ?: origin_write(building->new.base, &origin, NULL)
               ?: tag_write(dir, (struct tag){origin_key(change->path), origin.serial});
}

static int open_host_dir(const struct building *building, const struct change *change)
{
    return source_open(building->below, change->path, O_PATH | O_DIRECTORY, NULL);
}

static int make_directory(struct building *building, const struct change *change, int parent)
{
    if (change->parent && mkdirat(parent, path_name(change->path), 0700) < 0)
        return -errno;
    autoclose int dir = file_open_beneath(building->new.tree, change->path, O_PATH, 0, 0);
    autoclose int host = open_host_dir(building, change);
    if (dir < 0 || (host < 0 && !content_is_gone(host)))
        return dir < 0 ? dir : host;
    return tie_to_host(building, change, dir, host);
}

/* From the host if that has the last word, else from the old directory. */
static int copy_attributes(const struct building *building, const struct change *change)
{
    bool had_own = change->draft.where == SIDE_TREE && side_is_dir(&change->draft);
    autoclose int model =
        !had_own || change->fate == FATE_CHOSEN ? open_host_dir(building, change) : -1;
    struct stat st;
    if (model >= 0 && had_own && geteuid() != 0 &&
        (fstat(model, &st) < 0 || st.st_uid != geteuid()))
        close_fd(&model);
    if (model < 0 && !had_own)
        return 0;
    if (model < 0)
        model = side_open(&change->draft, O_PATH);
    autoclose int dir = file_open_beneath(building->new.tree, change->path, O_PATH, 0, 0);
    if (model < 0 || dir < 0 || fstat(model, &st) < 0)
        return model < 0 ? model : dir < 0 ? dir : -errno;
    content_copy_xattrs(model, dir, true);
    struct timespec times[] = {st.st_atim, st.st_mtim};
    if (chmod(file_fd_path(dir).text, st.st_mode & 07777) < 0 ||
        utimensat(AT_FDCWD, file_fd_path(dir).text, times, 0) < 0)
        return -errno;
    return content_set_owner(dir, st.st_uid, st.st_gid);
}

/* Whether the new tree has a directory here. */
static bool is_directory(const struct change *change)
{
    if (change_stays(change))
        return side_is_dir(&change->draft);
    return change->holds_kept && (side_is_dir(&change->draft) || side_is_dir(&change->below));
}

static bool is_reachable(const struct change *change)
{
    return !change->parent || change->parent->is_rebuilt;
}

static int build(struct building *building, struct change *change)
{
    change->is_rebuilt = is_reachable(change) && is_directory(change);
    if (!change->is_rebuilt && !change_stays(change))
        return 0;
    if (!is_reachable(change))
        return keep_origin(building, change);
    autoclose int parent = content_open_parent(building->new.tree, change->path);
    if (parent < 0)
        return parent;
    if (change->is_rebuilt)
        return make_directory(building, change, parent);
    if (side_exists(&change->draft))
        return keep_origin(building, change) ?: keep_file(building, change, parent);
    return mknodat(parent, path_name(change->path), WHITEOUT_MODE, 0) < 0
               ? -errno
               : keep_origin(building, change);
}

static int build_tree(struct building *building, const struct overlay *overlay, struct error *err)
{
    int result;
    size_t done = 0;
    EACH_CHANGE (change, overlay) {
        review_progress("rebuilding the draft", done++, HASH_COUNT(overlay->changes));
        if ((result = build(building, change)) < 0)
            return change_fail(change, result, "keep in the draft", err);
    }
    EACH_CHANGE_BACKWARDS (change, overlay) {
        if (change->is_rebuilt && (result = copy_attributes(building, change)) < 0)
            return change_fail(change, result, "keep in the draft", err);
    }
    return 0;
}

/*
 * Nothing could be copied from an origin that is not there. The directory stays tied to it, so that
 * the conflict remains, and its files come back if the host brings the origin back.
 */
static void keep_tie_if_lost(struct change *change)
{
    struct change *source = change->is_tagged ? change_source(change) : NULL;
    if (!source || !source->parent || !side_is_dir(&change->draft) || !change_stays(change) ||
        !change_stays(source) || side_exists(&source->draft))
        return;
    if (change->has_lost_origin || source->parent->tied == change->parent)
        source->tied = change;
}

/* Gives the next layer its pin, and opens that snapshot. */
static int pin_next(const struct review *review, const struct overlay *overlay, int top,
                    struct source **snapshot, struct error *err)
{
    struct pin pin = overlay->pin;
    int result = review->is_resolved ? applied_add_to_snapshot(review, overlay, &pin.root, err) : 0;
    if (result < 0)
        return result;
    *snapshot = snapshot_open(review->workspace, &pin, source_open_directory(pin.host_dir));
    result = *snapshot ? pin_write(top, FORMAT_PIN, &pin) : -errno;
    return result < 0 ? change_fail(overlay->changes, result, "keep the draft of", err) : 0;
}

int rebuild_over(const struct overlay *overlay, int top, struct source *below, struct error *err)
{
    EACH_CHANGE_BACKWARDS (change, overlay) {
        if (change->parent && (change->holds_kept || change_stays(change)))
            change->parent->holds_kept = true;
    }
    EACH_CHANGE (change, overlay)
        keep_tie_if_lost(change);
    /* The daemon makes a new layer in an empty folder. */
    if (!overlay->changes->holds_kept && !change_stays(overlay->changes))
        return 0;
    struct building building = {&overlay->roots.folders, .below = below,
                                .serial = (uint64_t)clock_read_ns(CLOCK_REALTIME)};
    int result = folders_open(top, &building.new, true);
    if (result == 0 && !overlay->is_applied && mknodat(top, FORMAT_CHANGED, S_IFREG | 0600, 0) < 0)
        result = -errno;
    result = result ?: manifest_copy(top, &overlay->manifest);
    result = result < 0 ? change_fail(overlay->changes, result, "keep the draft of", err)
                        : build_tree(&building, overlay, err);
    building.new.top = -1;
    folders_close(&building.new);
    return result;
}

int rebuild_layer(const struct review *review, const struct overlay *overlay, int top,
                  struct error *err)
{
    struct source *snapshot = NULL;
    int result = overlay->roots.snapshot ? pin_next(review, overlay, top, &snapshot, err) : 0;
    result = result ?: rebuild_over(overlay, top, snapshot ?: overlay->roots.host, err);
    source_free(snapshot);
    return result;
}
