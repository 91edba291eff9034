/*
 * From a layer to its changes. They are the names in its tree, the host files that show under a
 * moved directory (at both places), and the paths that have an origin.
 */
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "draft/content.h"
#include "draft/review/review.h"

/* Breadth first, with a queue: a session may nest directories deeper than descriptors last. */
struct walk {
    struct buffer queue; /* of struct change * */
    struct change *dir;
    int fd; /* of that directory in the tree */
};

/* Finds the change of the first `length` bytes of `path`, or makes it and those above it. */
static struct change *obtain(struct overlay *overlay, const char *path, size_t length)
{
    struct change *found = overlay_find(overlay, path, length);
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

static int take_record(void *context, const char *name, unsigned char type, ino_t ino)
{
    (void)type, (void)ino;
    struct overlay *overlay = context;
    struct origin origin;
    int result = origin_read(overlay->roots.folders.base, strtoull(name, NULL, 16), &origin, NULL);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    struct change *change;
    result = obtain_child(overlay, "", origin.path, &change);
    if (result < 0 || change->origin.path) {
        free(origin.path);
        return result;
    }
    change->origin = origin;
    return 0;
}

/* The path that the tree's file `name` in `dir` was copied from, if it was. */
static int find_source(struct change *change, int dir, const char *name, const struct stat *st)
{
    const struct folders *folders = &change->overlay->roots.folders;
    struct tag tag;
    struct origin origin = {0};
    int result = S_ISREG(st->st_mode) || S_ISDIR(st->st_mode)
                     ? tag_read(dir, name, &tag)
                     : tag_read_pinned(folders->links, st, &tag);
    if (result == 0)
        result = origin_read(folders->base, tag.key, &origin, NULL);
    if (result < 0)
        return result == -ENODATA || result == -ENOENT ? 0 : result;
    if (origin.serial != tag.serial) {
        free(origin.path);
        return 0;
    }
    change->source = origin.path;
    /* An ordinary user's copy of another user's file has the owner's bits that suit the copy. */
    if (origin.uid != st->st_uid && geteuid() != 0)
        change->draft.mode = (change->draft.mode & ~S_IRWXU) | (origin.mode & S_IRWXU);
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
    int result = find_source(change, dir, name, &st);
    change->shows_host =
        S_ISDIR(st.st_mode) && change->source && strcmp(change->source, change->path) == 0;
    return result;
}

static int enqueue(struct walk *walk, struct change *change)
{
    if (side_is_dir(&change->draft))
        buffer_append(&walk->queue, &change, sizeof(struct change *));
    return walk->queue.failed ? -ENOMEM : 0;
}

static int visit_tree_entry(void *context, const char *name, unsigned char type, ino_t ino)
{
    (void)type, (void)ino;
    struct walk *walk = context;
    struct change *change;
    int result = obtain_child(walk->dir->overlay, walk->dir->path, name, &change);
    if (result < 0 || change->covered)
        return result;
    return take_from_tree(change, walk->fd, name) ?: enqueue(walk, change);
}

static int visit_moved_entry(void *context, const char *name, unsigned char type, ino_t ino)
{
    (void)type, (void)ino;
    struct walk *walk = context;
    const struct change *dir = walk->dir;
    struct change *change, *old;
    int result = obtain_child(dir->overlay, dir->path, name, &change)
                     ?: obtain_child(dir->overlay, dir->source, name, &old);
    if (result < 0 || change->covered)
        return result;
    change->covered = true;
    if (!(change->source = strdup(old->path)))
        return -ENOMEM;
    result = side_of_host(&change->draft, &dir->overlay->roots, change->source);
    if (!old->origin.path)
        old->base = change->draft;
    return result ?: enqueue(walk, change);
}

static int list_directory(struct walk *walk)
{
    const struct change *dir = walk->dir;
    const struct roots *roots = &dir->overlay->roots;
    int result = 0;
    if (dir->draft.where == SIDE_TREE) {
        autoclose int fd = walk->fd = side_open(&dir->draft, O_PATH);
        result = fd < 0 ? fd : content_list(fd, "", visit_tree_entry, walk);
    }
    if (result < 0 || !dir->source || dir->shows_host)
        return content_is_gone(result) ? 0 : result;
    struct source_dir *host;
    result = roots->host->ops->dir_open(roots->host, dir->source, &host);
    if (result < 0)
        return content_is_gone(result) ? 0 : result;
    result = host->ops->dir_list(host, visit_moved_entry, walk);
    host->ops->dir_close(host);
    return result;
}

static int walk_tree(struct change *root)
{
    struct walk walk = {0};
    int result =
        take_from_tree(root, root->overlay->roots.folders.tree, "") ?: enqueue(&walk, root);
    for (size_t at = 0; result == 0 && at < walk.queue.length; at += sizeof(struct change *)) {
        walk.dir = *(struct change **)(walk.queue.data + at);
        result = list_directory(&walk);
    }
    buffer_free(&walk.queue);
    return result;
}

/* The slash sorts first, so that nothing comes between a directory and its content. */
static int compare_paths(const struct change *a, const struct change *b)
{
    const unsigned char *one = (const void *)a->path, *other = (const void *)b->path;
    for (; *one && *one == *other; one++)
        other++;
    return (*one == '/' ? 1 : 2 * *one) - (*other == '/' ? 1 : 2 * *other);
}

static struct side side_of_origin(const struct change *change)
{
    const struct origin *origin = &change->origin;
    const struct side *host = &change->host;
    struct stat st = {.st_mode = (mode_t)origin->mode, .st_size = (off_t)origin->size};
    struct side side = side_of_stat(SIDE_RECORD, &change->overlay->roots, change->path, &st);
    if (origin->kept || !side_is_blob(&side))
        return side;
    if (side_exists(host) && host->ino == origin->ino && host->size == origin->size &&
        host->mtime_ns == origin->mtime_ns && host->ctime_ns == origin->ctime_ns)
        return *host;
    side.where = SIDE_LOST;
    return side;
}

/* Its parent is complete already. */
static int complete(struct change *change)
{
    const struct change *parent = change->parent;
    int result = !parent || side_is_dir(&parent->host)
                     ? side_of_host(&change->host, &change->overlay->roots, change->path)
                     : 0;
    if (!change->covered && parent && parent->shows_host) {
        /* The host's own file shows, whatever an interrupted copy has recorded. */
        change->shows_host = true;
        change->base = change->draft = change->host;
    } else if (change->origin.path) {
        change->base = side_of_origin(change);
    }
    return result;
}

bool change_is_candidate(const struct change *change)
{
    if (change->shows_host)
        return change->draft.mode != change->base.mode;
    return side_exists(&change->base) || side_exists(&change->draft);
}

static int scan_overlay(struct overlay *overlay, struct error *err)
{
    overlay_forget_changes(overlay);
    struct change *root = obtain(overlay, "", 0);
    int result = root ? content_list(overlay->roots.folders.base, "", take_record, overlay)
                            ?: walk_tree(root)
                      : -ENOMEM;
    if (result == -ENAMETOOLONG)
        return error_set(err, result,
                         "the draft of %s has a path of more than %d bytes; remove that in the "
                         "session, or discard the whole draft",
                         overlay->manifest.host_dir, PATH_MAX - 1);
    if (result < 0)
        return error_system(err, result, "cannot read the draft of %s", overlay->manifest.host_dir);
    HASH_SRT(hh, overlay->changes, compare_paths);
    EACH_CHANGE (change, overlay) {
        if ((result = complete(change)) < 0)
            return change_fail(change, result, "look at", err);
    }
    rename_pair_by_origin(overlay);
    return 0;
}

int review_scan(struct review *review, struct error *err)
{
    int result = 0;
    EACH_OVERLAY (overlay, review)
        result = result ?: scan_overlay(overlay, err);
    return result;
}
