/*
 * From a layer to its changes. They are the names in its tree, the host files that show under a
 * moved directory (at both places), and the paths that have an origin.
 */
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/number.h"
#include "base/path.h"
#include "base/text.h"
#include "base/traits.h"
#include "draft/checkpoint/restore.h"
#include "draft/content.h"
#include "draft/review/progress.h"
#include "draft/review/review.h"

/* Breadth first, with a queue: a session may nest directories deeper than descriptors last. */
struct walk {
    struct buffer queue; /* of struct change * */
    struct change *dir;
    struct review *review;
    struct judge *judge;
    unsigned fold;     /* JUDGE_FOLD if the directory's origin folds case */
    struct error *err; /* filled only if no judge can be had */
    bool has_failed;
};

/* Finds the change of the first `length` bytes of `path`, or makes it and those above it. */
static struct change *obtain(struct overlay *overlay, const char *path, size_t length)
{
    struct change *found;
    HASH_FIND(hh, overlay->changes, path, length, found);
    if (found)
        return found;
    const char *slash = memrchr(path, '/', length);
    struct change *parent =
        length ? obtain(overlay, path, slash ? (size_t)(slash - path) : 0) : NULL;
    autofree struct change *change = calloc(1, sizeof *change + length + 1);
    if (!change || (length && !parent))
        return NULL;
    change->overlay = overlay;
    change->parent = parent;
    memcpy(change->path, path, length);
    HASH_ADD_KEYPTR(hh, overlay->changes, change->path, length, change);
    return change->hh.tbl ? steal_pointer(&change) : NULL;
}

static int obtain_child(struct overlay *overlay, const char *dir, const char *name,
                        struct change **change)
{
    autofree char *path = content_join(dir, name);
    if (path && strlen(path) >= PATH_MAX)
        return -ENAMETOOLONG;
    *change = path ? obtain(overlay, path, strlen(path)) : NULL;
    return *change ? 0 : -ENOMEM;
}

/* The slash sorts first, so that nothing comes between a directory and its content. */
static int compare_paths(const char *a, const char *b)
{
    const unsigned char *one = (const void *)a, *other = (const void *)b;
    for (; *one && *one == *other; one++)
        other++;
    return (*one == '/' ? 1 : 2 * *one) - (*other == '/' ? 1 : 2 * *other);
}

static int compare_origins(const void *a, const void *b)
{
    return compare_paths(((const struct origin *)a)->path, ((const struct origin *)b)->path);
}

static int read_records(int base, struct buffer *origins)
{
    autodir struct dir list = dir_open(base, "");
    EACH_DIR_ENTRY (entry, &list) {
        const char *name = entry->d_name;
        struct origin origin;
        uint64_t key;
        if (number_scan(&name, 16, UINT64_MAX, &key) < 0)
            continue;
        int result = buffer_reserve(origins, sizeof origin) ? origin_read(base, key, &origin, NULL)
                                                            : -ENOMEM;
        if (result == 0)
            buffer_append(origins, &origin, sizeof origin);
        else if (result != -ENOENT)
            return result;
    }
    return list.error;
}

/* In the order of their paths, so that each later pass over the changes goes through memory in
 * order. */
static int take_records(struct overlay *overlay)
{
    autobuffer struct buffer all = {0};
    int result = read_records(overlay->roots.folders.base, &all);
    struct origin *origins = (struct origin *)all.data;
    size_t count = all.length / sizeof *origins;
    if (count)
        qsort(origins, count, sizeof *origins, compare_origins);
    for (size_t i = 0; i < count; i++) {
        struct change *change;
        result = result ?: obtain_child(overlay, "", origins[i].path, &change);
        if (result < 0 || change->origin.path)
            free(origins[i].path);
        else
            change->origin = origins[i];
    }
    return result;
}

/* The path that the tree's file `name` in `dir` was copied from, if it was. */
static int find_source(struct change *change, int dir, const char *name, const struct stat *st)
{
    const struct folders *folders = &change->overlay->roots.folders;
    struct tag tag;
    struct origin origin = {0};
    int result = S_ISREG(st->st_mode) || S_ISDIR(st->st_mode)
                     ? tag_read(dir, name, &tag)
                     : tag_read_by_inode(folders->links, st, &tag);
    result = result ?: origin_read(folders->base, tag.key, &origin, NULL);
    if (result < 0)
        return result == -ENODATA || result == -ENOENT ? 0 : result;
    if (origin.serial != tag.serial) {
        free(origin.path);
        return 0;
    }
    change->source = origin.path;
    change->is_tagged = true;
    /* An ordinary user's copy of another user's file has the owner's bits that suit the copy. */
    if (origin.uid != st->st_uid && geteuid() != 0)
        change->draft.mode = (change->draft.mode & ~S_IRWXU) | (origin.mode & S_IRWXU);
    return 0;
}

/* Whether the session has removed or moved the host's directory `path`, or has a copy of it. */
static bool is_claimed(const struct overlay *overlay, const char *path)
{
    const struct change *change = overlay_find(overlay, path);
    return change && change->origin.path && S_ISDIR(change->origin.mode);
}

/* Which host directories show in a directory. The layer's lookup.c comes to the same answer. */
static int find_shown(struct change *dir)
{
    const struct change *parent = dir->parent;
    dir->shows_host = !parent || (dir->source && !change_is_moved(dir)) ||
                      (parent->shows_host && !is_claimed(dir->overlay, dir->path));
    if (!parent || dir->source || !change_is_moved(parent))
        return 0;
    autofree char *source = content_join(parent->source, path_name(dir->path));
    if (!source)
        return -ENOMEM;
    if (!is_claimed(dir->overlay, source))
        dir->source = steal_pointer(&source);
    return 0;
}

static int take_from_tree(struct change *change, int dir, const char *name)
{
    struct stat st;
    if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
        return errno == ENOENT ? 0 : -errno;
    change->covered = true;
    if (format_is_whiteout(st.st_mode))
        return 0;
    change->draft = side_of_stat(SIDE_TREE, &change->overlay->roots, change->path, &st);
    return find_source(change, dir, name, &st);
}

static int enqueue(struct walk *walk, struct change *change)
{
    if (!side_is_dir(&change->draft))
        return 0;
    buffer_append(&walk->queue, &change, sizeof(struct change *));
    return walk->queue.failed ? -ENOMEM : find_shown(change);
}

static int list_tree(struct walk *walk)
{
    autoclose int fd = side_open(&walk->dir->draft, O_PATH);
    int deferred = fd < 0 ? 0
                   : walk->review->leaves_deferred
                       ? deferred_read(fd, &(struct saved){0})
                       : deferred_fill(walk->dir->overlay->roots.folders.top, fd);
    walk->dir->is_deferred = deferred > 0;
    if (deferred != 0)
        return deferred < 0 ? deferred : 0;
    autodir struct dir list = content_open_dir(fd, "");
    EACH_DIR_ENTRY (entry, &list) {
        struct change *change;
        int result = obtain_child(walk->dir->overlay, walk->dir->path, entry->d_name, &change);
        if (result == 0 && !change->covered)
            result = take_from_tree(change, fd, entry->d_name) ?: enqueue(walk, change);
        if (result < 0)
            return result;
    }
    return list.error;
}

static int visit_moved_entry(void *context, const char *name, unsigned char type UNUSED,
                             ino_t ino UNUSED)
{
    if (text_starts_with(name, REVIEW_TEMPORARY))
        return 0;
    struct walk *walk = context;
    const struct change *dir = walk->dir;
    struct overlay *overlay = dir->overlay;
    struct change *old;
    struct side host;
    int result = obtain_child(overlay, dir->source, name, &old)
                     ?: side_below(&host, &overlay->roots, old->path);
    autofree char *path = content_join(dir->path, name);
    if (result < 0 || !path || !side_exists(&host))
        return path ? result : -ENOMEM;
    struct change *change = overlay_find(overlay, path);
    if (change && change->covered) {
        /* A directory that the session made here shows the host's, which so has moved too. */
        if (change->source && !change->is_tagged && side_is_dir(&host) && !old->origin.path)
            old->base = host;
        return 0;
    }
    result = moved_keeps_verdict(overlay, walk->judge, walk->fold, old->path, path, host.mode);
    old->is_left_behind = result == 0;
    if (result <= 0 || (result = obtain_child(overlay, dir->path, name, &change)) < 0)
        return result;
    change->covered = true;
    change->draft = host;
    if (!(change->source = strdup(old->path)))
        return -ENOMEM;
    if (!old->origin.path)
        old->base = host;
    return enqueue(walk, change);
}

unsigned scan_find_fold(struct source *source, const char *path)
{
    autoclose int fd = source->ops->open_host_dir(source, path);
    struct traits traits = fd < 0 ? (struct traits){0} : traits_of(fd);
    return traits.folds || (traits.may_fold && traits_dir_folds(fd)) ? JUDGE_FOLD : 0;
}

static int list_origin(struct walk *walk)
{
    struct source *below = roots_below(&walk->dir->overlay->roots);
    struct source_dir *dir;
    int result = below->ops->dir_open(below, walk->dir->source, &dir);
    if (result < 0)
        return content_is_gone(result) ? 0 : result;
    walk->fold = scan_find_fold(below, walk->dir->source);
    walk->judge = walk->judge ?: walk->review->find_judge(walk->review, walk->err);
    walk->has_failed = !walk->judge;
    result = walk->judge ? dir->ops->dir_list(dir, visit_moved_entry, walk) : -EINVAL;
    dir->ops->dir_close(dir);
    return result;
}

static int list_directory(struct walk *walk)
{
    int result = walk->dir->draft.where == SIDE_TREE ? list_tree(walk) : 0;
    if (result < 0 || !change_is_moved(walk->dir))
        return content_is_gone(result) ? 0 : result;
    return list_origin(walk);
}

static int walk_tree(struct walk *walk, struct change *root)
{
    int result = take_from_tree(root, root->overlay->roots.folders.tree, "") ?: enqueue(walk, root);
    for (size_t at = 0; result == 0 && at < walk->queue.length; at += sizeof(struct change *)) {
        walk->dir = *(struct change **)(walk->queue.data + at);
        result = list_directory(walk);
    }
    buffer_free(&walk->queue);
    return result;
}

static int compare_changes(const struct change *a, const struct change *b)
{
    return compare_paths(a->path, b->path);
}

static struct side side_of_origin(const struct change *change)
{
    const struct origin *origin = &change->origin;
    const struct side *below = &change->below;
    struct stat st = {.st_mode = (mode_t)origin->mode, .st_size = (off_t)origin->size};
    struct side side = side_of_stat(SIDE_RECORD, &change->overlay->roots, change->path, &st);
    if (origin->kept || !side_is_blob(&side))
        return side;
    if (side_exists(below) && below->ino == origin->ino && below->size == origin->size &&
        below->mtime_ns == origin->mtime_ns && below->ctime_ns == origin->ctime_ns)
        return *below;
    side.where = SIDE_LOST;
    side.checksum = &origin->checksum;
    return side;
}

/* Its parent is complete already. */
static int complete(struct change *change)
{
    const struct change *parent = change->parent;
    int result = !parent || side_is_dir(&parent->host)
                     ? side_of_host(&change->host, &change->overlay->roots, change->path)
                     : 0;
    if (!change->overlay->roots.snapshot)
        change->below = change->host;
    else if (result == 0 && (!parent || side_is_dir(&parent->below)))
        result = side_below(&change->below, &change->overlay->roots, change->path);
    if (!change->covered && parent && parent->shows_host) {
        /* The host's own file shows, whatever an interrupted copy has recorded. */
        change->shows_host = true;
        change->base = change->draft = change->below;
    } else if (change->origin.path) {
        change->base = side_of_origin(change);
    }
    return result;
}

int overlay_add(struct overlay *overlay, const char *path, struct change **change)
{
    const struct change *last = overlay_last(overlay);
    int result = obtain_child(overlay, "", path, change);
    for (struct change *each = last->hh.next; each && result == 0; each = each->hh.next)
        result = complete(each);
    return result;
}

void overlay_sort(struct overlay *overlay)
{
    const struct change *change = overlay->changes;
    while (change && change->hh.next && compare_changes(change, change->hh.next) < 0)
        change = change->hh.next;
    if (change && change->hh.next)
        HASH_SRT(hh, overlay->changes, compare_changes);
}

bool change_is_candidate(const struct change *change)
{
    if (change->shows_host)
        return change->draft.mode != change->base.mode;
    return side_exists(&change->base) || side_exists(&change->draft);
}

struct change *change_source(const struct change *change)
{
    const char *source = change->source;
    return source ? overlay_find(change->overlay, source) : NULL;
}

static int scan_overlay(struct review *review, struct overlay *overlay, struct error *err)
{
    struct walk walk = {.review = review, .err = err};
    struct change *root = obtain(overlay, "", 0);
    int result = root ? take_records(overlay) ?: walk_tree(&walk, root) : -ENOMEM;
    if (walk.has_failed)
        return error_set(err, result,
                         "the draft has renamed a directory, and the policy decides what goes "
                         "with it: %s",
                         err->message);
    if (result == -ENAMETOOLONG)
        return error_set(err, result,
                         "the draft of %s has a path of more than %d bytes; remove that in the "
                         "session, or discard the whole draft",
                         overlay->manifest.host_dir, PATH_MAX - 1);
    if (result < 0)
        return error_system(err, result, "cannot read the draft of %s", overlay->manifest.host_dir);
    overlay_sort(overlay);
    size_t done = 0;
    EACH_CHANGE (change, overlay) {
        review_progress("reading the draft", done++, HASH_COUNT(overlay->changes));
        if ((result = complete(change)) < 0)
            return change_fail(change, result, "look at", err);
    }
    EACH_CHANGE (change, overlay) {
        if ((result = moved_check_origin(change)) < 0)
            return change_fail(change, result, "look at the origin of", err);
    }
    rename_pair_by_origin(overlay);
    return 0;
}

int review_scan(struct review *review, struct error *err)
{
    int result = 0;
    EACH_OVERLAY (overlay, review)
        result = result ?: scan_overlay(review, overlay, err);
    return result;
}
