#include "draft/checkpoint/capture.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "draft/content.h"

/* A file can change again within one tick of the file system's clock, and keep its ctime. */
#define TICK_NS 20000000

enum {
    GONE = 1,
    /* How far below the session's folder of layers. */
    DEPTH_LAYER = 1,
    DEPTH_FOLDER = 2,
};

static struct suspect *find_child(const struct suspect *parent, const char *name, size_t length)
{
    struct suspect *child = NULL;
    if (parent)
        HASH_FIND(hh, parent->children, name, length, child);
    return child;
}

struct suspect *suspect_add(struct suspect *from, const char *path)
{
    while (from && *path) {
        size_t length = strcspn(path, "/");
        struct suspect *child = find_child(from, path, length);
        if (!child && (child = calloc(1, sizeof *child + length + 1))) {
            child->name = memcpy(child + 1, path, length);
            HASH_ADD_KEYPTR(hh, from->children, child->name, length, child);
            if (!child->hh.tbl)
                free(steal_pointer(&child));
        }
        from = child;
        path += length + (path[length] == '/');
    }
    return from;
}

/* Without recursion, since a session can nest directories very deeply. */
void suspect_free(struct suspect *root)
{
    struct suspect *rest = NULL;
    for (struct suspect *each = root; each;) {
        HASH_DRAIN (child, each->children) {
            child->hh.next = rest;
            rest = child;
        }
        if (each != root)
            free(each);
        each = rest;
        rest = rest ? rest->hh.next : NULL;
    }
}

/* A file with several names, which is read and stored once. */
struct linked_file {
    UT_hash_handle hh;
    uint64_t ino;
    uint64_t ctime_ns; /* as in struct saved */
    struct extent content;
};

struct walk {
    struct draft_capture *capture;
    struct buffer path; /* after a failure, where that was */
    int links;          /* of the layer that the walk is in */
    bool has_met_links; /* a file with several names has changed */
    bool checks_links;  /* each of those is a suspect */
    bool hides_stores;  /* a store into a mapping may leave the file's times as they are */
    struct linked_file *linked;
};

/* A name, and what is known about it. */
struct place {
    int dir;
    const char *name;
    unsigned depth;
    const struct saved *old;       /* may be NULL */
    const struct suspect *suspect; /* may be NULL */
    bool is_deep, is_open;
};

static int read_xattrs(int fd, struct buffer *out, struct saved *saved)
{
    struct fd_path path = file_fd_path(fd);
    ssize_t length = listxattr(path.text, NULL, 0);
    if (length <= 0)
        return length < 0 ? -errno : 0;
    autofree char *names = malloc(XATTR_LIST_MAX);
    autofree char *value = malloc(XATTR_SIZE_MAX);
    if (!names || !value || (length = listxattr(path.text, names, XATTR_LIST_MAX)) < 0)
        return -errno;
    for (const char *name = names; name < names + length; name += strlen(name) + 1) {
        if (!saved_keeps_xattr(name) || strcmp(name, DEFERRED_XATTR) == 0)
            continue;
        ssize_t size = getxattr(path.text, name, value, XATTR_SIZE_MAX);
        if (size < 0 && errno != ENODATA)
            return -errno;
        if (size >= 0)
            saved_put_xattr(out, &(struct saved_xattr){name, value, (size_t)size});
        if (text_starts_with(name, FORMAT_XATTR_PREFIX))
            saved->flags |= SAVED_UNDEFERRED;
    }
    saved->xattrs = out->data;
    saved->xattrs_length = out->length;
    return out->failed ? -ENOMEM : 0;
}

static int save_content(struct walk *walk, const struct place *place, int fd, struct saved *saved)
{
    struct packs *packs = walk->capture->packs;
    autoclose int data = open(file_fd_path(fd).text, O_RDONLY | O_NOATIME | O_CLOEXEC);
    if (data < 0 && errno == EPERM)
        data = open(file_fd_path(fd).text, O_RDONLY | O_CLOEXEC);
    if (data < 0)
        return -errno;
    /* A store into a mapping moves the file's times only if it is the first since a write-out. */
    if (place->is_open)
        sync_file_range(data, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
    const struct saved *old = place->old;
    int same = old && S_ISREG(old->mode) ? packs_match_file(packs, old->content, data) : 0;
    if (same > 0)
        saved->content = old->content;
    return same < 0 ? same : same ? 0 : packs_write_file(packs, data, &saved->content);
}

static struct linked_file *find_linked(const struct walk *walk, const struct stat *st)
{
    uint64_t ino = st->st_ino;
    struct linked_file *file;
    HASH_FIND(hh, walk->linked, &ino, sizeof ino, file);
    return file;
}

static int save_linked(struct walk *walk, const struct place *place, int fd, const struct stat *st,
                       struct saved *saved)
{
    struct linked_file *file = find_linked(walk, st);
    /* Even if it has changed since: then it is a suspect next time, and its ctime differs. */
    if (file) {
        saved->content = file->content;
        saved->ctime_ns = file->ctime_ns;
        return 0;
    }
    int result = save_content(walk, place, fd, saved);
    if (result < 0 || !(file = malloc(sizeof *file)))
        return result ?: -ENOMEM;
    *file = (struct linked_file){
        .ino = saved->ino, .ctime_ns = saved->ctime_ns, .content = saved->content};
    HASH_ADD(hh, walk->linked, ino, sizeof file->ino, file);
    if (file->hh.tbl)
        return 0;
    free(file);
    return -ENOMEM;
}

static int save_target(struct walk *walk, const struct saved *old, int fd, struct saved *saved)
{
    struct packs *packs = walk->capture->packs;
    autobuffer struct buffer target = {0};
    autobuffer struct buffer kept = {0};
    int result = content_read_link(fd, &target);
    if (result == 0 && old && S_ISLNK(old->mode)) {
        saved->content = old->content;
        result = packs_read(packs, PACK_CONTENT, old->content, &kept);
    }
    if (result < 0 || (kept.data && strcmp(kept.data, target.data) == 0))
        return result;
    return packs_write(packs, PACK_CONTENT, &target, &saved->content);
}

static int save_file(struct walk *walk, const struct place *place, int fd, const struct stat *st,
                     struct saved *saved)
{
    bool is_tagged = !S_ISREG(st->st_mode) && tag_read_by_inode(walk->links, st, &saved->tag) == 0;
    if (is_tagged || format_is_whiteout(st->st_mode))
        saved->flags |= SAVED_UNDEFERRED;
    if (st->st_nlink > 1U + is_tagged)
        saved->flags |= SAVED_LINKED;
    saved->files = 1;
    saved->ino = st->st_ino;
    if (time_ns(st->st_ctim) + TICK_NS < (uint64_t)clock_read_ns(CLOCK_REALTIME))
        saved->ctime_ns = time_ns(st->st_ctim);
    walk->capture->files++;
    if (walk->capture->progress)
        walk->capture->progress(walk->capture->files, (uint64_t)st->st_size);
    if (S_ISREG(st->st_mode) && st->st_nlink > 1)
        return save_linked(walk, place, fd, st, saved);
    return S_ISREG(st->st_mode)   ? save_content(walk, place, fd, saved)
           : S_ISLNK(st->st_mode) ? save_target(walk, place->old, fd, saved)
                                  : 0;
}

/* What says nothing about the draft's content, or is made anew with the files. */
static bool is_left_out(const struct place *dir, const char *name)
{
    if (dir->depth == DEPTH_LAYER)
        return strcmp(name, FORMAT_HELD) == 0 || strcmp(name, FORMAT_SAVED) == 0 ||
               strcmp(name, FORMAT_PACKS) == 0 || strcmp(name, FORMAT_PIN_NEXT) == 0 ||
               text_ends_with(name, ".new");
    if (dir->depth != DEPTH_FOLDER)
        return false;
    return strcmp(dir->name, FORMAT_WORK) == 0 ||
           (strcmp(dir->name, FORMAT_LINKS) == 0 && format_is_tag_by_inode(name));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Fills `names` with sorted pointers into `text`: the whole directory's, or only the suspects. */
static int list_names(const struct place *place, int fd, bool whole, struct buffer *text,
                      struct buffer *names)
{
    if (whole) {
        autodir struct dir list = dir_open(fd, "");
        EACH_DIR_ENTRY (entry, &list)
            buffer_append(text, entry->d_name, strlen(entry->d_name) + 1);
        /* The session has removed it since it was opened. */
        if (list.error < 0 && list.error != -ENOENT)
            return list.error;
    } else if (place->suspect) {
        for (const struct suspect *each = place->suspect->children; each; each = each->hh.next)
            buffer_append(text, each->name, strlen(each->name) + 1);
    }
    for (size_t at = 0; at < text->length; at += strlen(text->data + at) + 1) {
        if (!is_left_out(place, text->data + at))
            buffer_append(names, &(const char *){text->data + at}, sizeof(char *));
    }
    if (names->length)
        qsort(names->data, names->length / sizeof(char *), sizeof(char *), compare_names);
    return text->failed || names->failed ? -ENOMEM : 0;
}

static int save(struct walk *walk, const struct place *place, struct dir_writer *parent);

static int save_child(struct walk *walk, const struct place *dir, struct place *child,
                      struct dir_writer *writer)
{
    size_t length = walk->path.length;
    buffer_printf(&walk->path, "/%s", child->name);
    child->depth = dir->depth + 1;
    child->suspect = find_child(dir->suspect, child->name, strlen(child->name));
    unsigned marks = child->suspect ? child->suspect->marks : 0;
    child->is_open = dir->is_open || (marks & SUSPECT_OPEN);
    child->is_deep =
        dir->is_deep || child->is_open || !saved_is_dir(child->old) || (marks & SUSPECT_DEEP);
    int result =
        walk->path.length > PATH_MAX + NAME_MAX ? -ENAMETOOLONG : save(walk, child, writer);
    if (result >= 0)
        buffer_truncate(&walk->path, length);
    return result;
}

static int save_entries(struct walk *walk, const struct place *place, int fd, struct saved *saved)
{
    /* Nothing logs a change to the layers themselves or to their few small files. */
    bool whole = place->is_deep || place->depth <= DEPTH_LAYER;
    SAVED_DIR(old);
    autobuffer struct buffer text = {0};
    autobuffer struct buffer sorted = {0};
    AUTO(dir_writer_free) struct dir_writer writer = {0};
    int result = saved_dir_read(walk->capture->packs, place->old, &old)
                     ?: list_names(place, fd, whole, &text, &sorted);
    const char *const *names = (const char *const *)sorted.data;
    size_t count = sorted.length / sizeof *names;
    for (size_t i = 0, j = 0; result >= 0 && (i < old.count || j < count);) {
        int order = i == old.count ? 1 : j == count ? -1 : strcmp(old.items[i].name, names[j]);
        struct place child = {fd, order > 0 ? names[j] : old.items[i].name};
        child.old = order <= 0 ? &old.items[i++] : NULL;
        j += order >= 0;
        bool was_linked = child.old && (child.old->flags & SAVED_LINKED);
        if (order >= 0 || (was_linked && walk->checks_links && !whole))
            result = save_child(walk, place, &child, &writer);
        else if (whole)
            walk->has_met_links |= was_linked;
        else
            dir_writer_add(&writer, child.old);
    }
    return result < 0 ? result : dir_writer_finish(walk->capture->packs, &writer, &old, saved);
}

static int save_directory(struct walk *walk, const struct place *place, int fd, struct saved *saved)
{
    autoclose int links =
        place->depth == DEPTH_LAYER ? file_open_beneath(fd, FORMAT_LINKS, O_PATH, 0, 0) : -1;
    if (place->depth == DEPTH_LAYER)
        walk->links = links;
    if (saved->xattrs_length || (saved->mode & S_IRWXU) != S_IRWXU)
        saved->flags |= SAVED_UNDEFERRED;
    int is_deferred = deferred_read(fd, saved);
    if (is_deferred != 0)
        return is_deferred < 0 ? is_deferred : 0;
    bool is_known = saved_is_dir(place->old) && !place->is_deep && place->depth > DEPTH_LAYER &&
                    !(place->suspect && place->suspect->children) &&
                    !(walk->checks_links && (place->old->flags & SAVED_LINKED));
    if (!is_known)
        return save_entries(walk, place, fd, saved);
    saved->content = place->old->content;
    saved->files = place->old->files;
    saved->flags |= place->old->flags;
    return 0;
}

static bool is_unchanged(const struct saved *old, const struct stat *st)
{
    return old && old->ctime_ns && old->ctime_ns == time_ns(st->st_ctim) &&
           old->ino == st->st_ino && old->mode == st->st_mode &&
           old->content.length == (uint64_t)st->st_size;
}

/* Adds the name to `parent`, unless it is GONE. */
static int save(struct walk *walk, const struct place *place, struct dir_writer *parent)
{
    const struct saved *old = place->old;
    struct stat st;
    if (old && !saved_is_dir(old) && !(place->is_open && walk->hides_stores) &&
        fstatat(place->dir, place->name, &st, AT_SYMLINK_NOFOLLOW) == 0 && is_unchanged(old, &st) &&
        !find_linked(walk, &st)) {
        dir_writer_add(parent, old);
        return 0;
    }
    autoclose int fd = openat(place->dir, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st) < 0) {
        walk->has_met_links |= old && (old->flags & SAVED_LINKED);
        return errno == ENOENT ? GONE : -errno;
    }
    struct saved saved = {place->name, st.st_mode, st.st_uid, st.st_gid,
                          strcmp(place->name, ".git") == 0 ? SAVED_UNDEFERRED : 0};
    if (!S_ISDIR(st.st_mode) || place->depth > DEPTH_FOLDER ||
        strcmp(place->name, FORMAT_TREE) == 0) {
        saved.mtime_s = (uint64_t)st.st_mtim.tv_sec;
        saved.mtime_ns = (uint64_t)st.st_mtim.tv_nsec;
    }
    autobuffer struct buffer xattrs = {0};
    int result = S_ISLNK(st.st_mode) ? 0 : read_xattrs(fd, &xattrs, &saved);
    result = result
                 ?: S_ISDIR(st.st_mode) ? save_directory(walk, place, fd, &saved)
                                        : save_file(walk, place, fd, &st, &saved);
    if (!saved_is_dir(old) || !S_ISDIR(st.st_mode))
        walk->has_met_links |= (saved.flags | (old ? old->flags : 0)) & SAVED_LINKED;
    if (result == 0)
        dir_writer_add(parent, &saved);
    return result;
}

/* The path as the session knows it, if it is one of the tree. */
static const char *shown_path(const struct buffer *path)
{
    const char *folder = path->length ? strchr(path->data + 1, '/') : NULL;
    if (folder && text_starts_with(folder, "/" FORMAT_TREE "/"))
        return folder + strlen("/" FORMAT_TREE "/");
    return "the draft";
}

/* There sync_file_range() writes nothing out, and so does not make the next store show. */
static bool hides_stores(int dir)
{
    struct statfs fs;
    return fstatfs(dir, &fs) < 0 || fs.f_type == TMPFS_MAGIC || fs.f_type == OVERLAYFS_SUPER_MAGIC;
}

int capture_draft(struct draft_capture *capture, int drafts, const struct suspect *suspects,
                  struct saved *root, struct error *err)
{
    struct walk walk = {capture, .links = -1, .hides_stores = hides_stores(drafts)};
    struct saved first = {.mode = S_IFDIR}, second = first;
    struct place place = {.name = "", .old = root, .suspect = suspects};
    place.is_deep = !root->content.length || (suspects->marks & SUSPECT_DEEP);
    int result = save_entries(&walk, &place, drafts, &first);
    /* What was changed through one name has changed under the others too. */
    walk.checks_links = result == 0 && walk.has_met_links && !place.is_deep;
    if (walk.checks_links)
        result = save_entries(&walk, &(struct place){.name = "", .old = &first}, drafts, &second);
    if (result == 0)
        *root = walk.checks_links ? second : first;
    else if (result == -ENAMETOOLONG)
        error_fill(err, ENAMETOOLONG, "",
                   "the draft has a path of more than %d bytes; remove that in the session",
                   PATH_MAX - 1);
    else
        error_fill_system(err, result, "cannot save %s", shown_path(&walk.path));
    buffer_free(&walk.path);
    HASH_DRAIN (file, walk.linked)
        free(file);
    return result;
}

struct comparison {
    struct packs *packs;
    struct difference *difference;
    unsigned depth;
    bool counts;
};

static int compare(void *context, const struct saved *old, const struct saved *new)
{
    struct comparison inner = *(const struct comparison *)context;
    struct difference *difference = inner.difference;
    const char *name = saved_pair_name(old, new);
    if (old && new &&saved_same(old, new))
        return 0;
    if (++inner.depth == DEPTH_FOLDER)
        inner.counts = strcmp(name, FORMAT_TREE) == 0;
    inner.counts &= strcmp(name, ".git") != 0;
    difference->exists |=
        !saved_is_dir(old) || !saved_is_dir(new) || !saved_same_attributes(old, new);
    difference->files +=
        inner.counts && ((old && !saved_is_dir(old)) || (new && !saved_is_dir(new)));
    if (saved_is_dir(old) && saved_is_dir(new) && extent_equal(old->content, new->content))
        return 0;
    return saved_each_pair(inner.packs, old, new, compare, &inner);
}

int capture_compare(struct packs *packs, const struct saved *old, const struct saved *new,
                    struct difference *difference)
{
    *difference = (struct difference){0};
    return saved_each_pair(packs, old, new, compare, &(struct comparison){packs, difference});
}
