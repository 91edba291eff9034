/* From a path that the session sees to the tree's file or the host's. */
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "draft/layer/internal.h"

/* Each known directory holds its whole path, so a session could fill the memory with them. */
enum {
    DIRS_SPARE_BYTES = 16 << 20, /* that all may take, besides twice the largest `total_bytes` */
    TOTAL_BYTES_MAX = 64 << 20,  /* a path that can be reviewed needs at most 13 MiB */
};

/* A directory of the tree, by the path that it has now. */
struct known_dir {
    UT_hash_handle hh;
    struct known_origin *origin;
    char *moved_from; /* its path on the host before it, or one above it, was moved; or NULL */
    size_t bytes, total_bytes; /* its own memory, and with that of those above it */
    bool shows_moved_from, shows_own_path;
    char path[];
};

void lookup_note_plain(struct layer *layer, ino_t ino, bool plain)
{
    atomic_store_explicit(&layer->plain[ino % PLAIN_SLOTS], plain ? ino : 0, memory_order_relaxed);
}

/* Under `tables`. A tag whose record is gone counts as none. */
static int load_origin(struct layer *layer, struct tag tag, struct known_origin **out)
{
    HASH_FIND(hh, layer->origins, &tag, sizeof tag, *out);
    if (*out)
        return 0;
    autofree struct known_origin *known = calloc(1, sizeof *known);
    if (!known)
        return -ENOMEM;
    AS_SELF(layer);
    int result = origin_read(layer->folders.base, tag.key, &known->origin, NULL);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    if (known->origin.serial == tag.serial) {
        known->tag = tag;
        HASH_ADD(hh, layer->origins, tag, sizeof tag, known);
        result = known->hh.tbl ? 0 : -ENOMEM;
    }
    if (known->hh.tbl)
        *out = steal_pointer(&known);
    else
        free(known->origin.path);
    return result;
}

int lookup_origin(struct layer *layer, int fd, const char *name, const struct stat *st,
                  struct known_origin **origin)
{
    *origin = NULL;
    struct tag tag;
    int result;
    if (S_ISREG(st->st_mode) || S_ISDIR(st->st_mode)) {
        if (atomic_load_explicit(&layer->plain[st->st_ino % PLAIN_SLOTS], memory_order_relaxed) ==
            st->st_ino)
            return 0;
        result = tag_read(fd, name, &tag);
        if (result == -ENODATA)
            lookup_note_plain(layer, st->st_ino, true);
    } else {
        AS_SELF(layer);
        result = tag_read_by_inode(layer->folders.links, st, &tag);
    }
    if (result < 0)
        return result == -ENODATA ? 0 : result;
    HOLD(&layer->tables);
    return load_origin(layer, tag, origin);
}

static struct known_dir *find_dir(struct layer *layer, const char *path, size_t length)
{
    struct known_dir *dir;
    HOLD(&layer->tables);
    HASH_FIND(hh, layer->dirs, path, length, dir);
    return dir;
}

static void free_dir(struct known_dir **dir)
{
    if (*dir)
        free((*dir)->moved_from);
    free(*dir);
}

int lookup_directory_record(struct layer *layer, const char *path, struct origin *record)
{
    AS_SELF(layer);
    int result = origin_read(layer->folders.base, origin_key(path), record, NULL);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    free(steal_pointer(&record->path));
    return S_ISDIR(record->mode);
}

/* A directory that has no tag for the host's `path` shows it if nothing else has claimed it. */
static int show_if_unclaimed(struct layer *layer, const char *path, bool *shows)
{
    struct origin record;
    int claimed = *shows ? lookup_directory_record(layer, path, &record) : 1;
    *shows = claimed == 0;
    return claimed < 0 ? claimed : 0;
}

/* `parent` is NULL for the root. The review's scan.c comes to the same answer. */
static int find_shown(struct layer *layer, const struct known_dir *parent, struct known_dir *dir)
{
    const char *origin = dir->origin ? dir->origin->origin.path : NULL;
    dir->shows_own_path = true;
    if (!parent || (origin && strcmp(origin, dir->path) == 0))
        return 0;
    if (origin)
        layer->has_moved_directory = true;
    dir->shows_own_path = parent->shows_own_path;
    dir->shows_moved_from = origin || parent->shows_moved_from;
    if (origin || parent->moved_from) {
        dir->moved_from =
            origin ? strdup(origin) : content_join(parent->moved_from, path_name(dir->path));
        if (!dir->moved_from)
            return -ENOMEM;
    }
    int result = origin ? 0 : show_if_unclaimed(layer, dir->moved_from, &dir->shows_moved_from);
    return result ?: show_if_unclaimed(layer, dir->path, &dir->shows_own_path);
}

/*
 * Moves *out on to its subdirectory that is the first `length` bytes of `path`, or from NULL to the
 * root. -ENODATA if that is not in the tree.
 */
static int learn_dir(struct layer *layer, const char *path, size_t length, struct known_dir **out)
{
    uint64_t hash = hash_keyed(layer->additions, path, length);
    _Atomic uint64_t *absent = &layer->absent[hash % ABSENT_SLOTS];
    if (!layer->is_writing && atomic_load_explicit(absent, memory_order_relaxed) == hash)
        return -ENODATA;
    AUTO(free_dir) struct known_dir *dir = calloc(1, sizeof *dir + length + 1);
    if (!dir)
        return -ENOMEM;
    memcpy(dir->path, path, length);
    autoclose int fd = length ? file_open_beneath(layer->folders.tree, dir->path, O_PATH, 0, 0)
                              : fcntl(layer->folders.tree, F_DUPFD_CLOEXEC, 0);
    struct stat st;
    if (fd == -ENOENT)
        atomic_store_explicit(absent, hash, memory_order_relaxed);
    if (fd < 0)
        return fd == -ENOENT ? -ENODATA : fd;
    if (fstat(fd, &st) < 0)
        return -errno;
    if (!S_ISDIR(st.st_mode))
        return format_is_whiteout(st.st_mode) ? -ENOENT : S_ISLNK(st.st_mode) ? -ELOOP : -ENOTDIR;
    int result = layer_fill(layer, fd) ?: lookup_origin(layer, fd, "", &st, &dir->origin) ?: find_shown(layer, *out, dir);
    if (result < 0)
        return result;
    dir->bytes = sizeof *dir + length + (dir->moved_from ? strlen(dir->moved_from) : 0);
    dir->total_bytes = dir->bytes + (*out ? (*out)->total_bytes : 0);
    if (dir->total_bytes > TOTAL_BYTES_MAX)
        return -ENAMETOOLONG;
    struct known_dir *known;
    pthread_mutex_lock(&layer->tables);
    HASH_FIND(hh, layer->dirs, path, length, known);
    if (!known) {
        HASH_ADD_KEYPTR(hh, layer->dirs, dir->path, length, dir);
        known = dir->hh.tbl ? steal_pointer(&dir) : NULL;
        layer->dir_bytes += known ? known->bytes : 0;
        if (known && known->total_bytes > layer->largest_total)
            layer->largest_total = known->total_bytes;
    }
    pthread_mutex_unlock(&layer->tables);
    *out = known ? known : *out;
    return known ? 0 : -ENOMEM;
}

static size_t parent_length(const char *path, size_t length)
{
    const char *slash = memrchr(path, '/', length);
    return slash ? (size_t)(slash - path) : 0;
}

/*
 * Goes down the tree to the directory that is the first `wanted` bytes of `path`. After a failure
 * *dir is the last one on the way, or NULL.
 */
static int descend(struct layer *layer, const char *path, size_t wanted, struct known_dir **dir)
{
    size_t reached = wanted;
    while (!(*dir = find_dir(layer, path, reached)) && reached > 0)
        reached = parent_length(path, reached);
    int result = *dir ? 0 : learn_dir(layer, path, 0, dir);
    while (result == 0 && reached < wanted) {
        reached += 1 + strcspn(path + reached + 1, "/");
        result = learn_dir(layer, path, reached, dir);
    }
    return result;
}

/* Where `path`, at or below `dir`, was before `dir` moved. */
static char *path_before_move(const struct known_dir *dir, const char *path)
{
    const char *rest = path + strlen(dir->path);
    return content_join(dir->moved_from, rest + (*rest == '/'));
}

int lookup_stat_host(struct layer *layer, const char *path, struct stat *st)
{
    int result = snapshot_stat(layer->host, path, st);
    if (result != -EREMOTE)
        return result;
    autoclose int fd = source_open(layer->host, path, O_PATH, st);
    return fd < 0 ? fd : 0;
}

static bool host_lacks(struct layer *layer, const char *path)
{
    struct stat st;
    return content_is_gone(lookup_stat_host(layer, path, &st));
}

int lookup_locate(struct layer *layer, const char *path, struct lookup *found)
{
    lookup_free(found);
    found->path = path;
    struct known_dir *dir;
    int result = descend(layer, path, parent_length(path, strlen(path)), &dir);
    if (!dir || (result < 0 && result != -ENODATA))
        return error_value(result);
    found->parent_in_tree = result == 0;
    found->below_tree = strlen(path) - strlen(dir->path);
    found->parent_is_made = result == 0 && !dir->origin;
    if (!dir->shows_moved_from && !dir->shows_own_path)
        return found->parent_in_tree ? 0 : -ENOENT;
    found->host_path = dir->shows_moved_from ? path_before_move(dir, path) : strdup(path);
    found->shows_own_path = dir->shows_moved_from && dir->shows_own_path;
    if (found->host_path && found->shows_own_path && !host_lacks(layer, path) &&
        host_lacks(layer, found->host_path)) {
        free(found->host_path);
        found->host_path = strdup(path);
        found->shows_own_path = false;
    }
    return found->host_path ? 0 : -ENOMEM;
}

int shown_in_tree(struct layer *layer, const char *path, struct shown *shown)
{
    *shown = (struct shown){0};
    struct known_dir *dir;
    int result = descend(layer, path, strlen(path), &dir);
    if (result < 0 || !dir)
        return error_value(result);
    shown->origin = dir->origin ? &dir->origin->origin : NULL;
    if (dir->shows_moved_from)
        shown->paths[shown->count++] = dir->moved_from;
    if (dir->shows_own_path)
        shown->paths[shown->count++] = dir->path;
    return 0;
}

int shown_at(struct layer *layer, const struct lookup *found, struct shown *shown)
{
    *shown = (struct shown){{found->host_path, found->path}, found->shows_own_path ? 2 : 1};
    if (!lookup_exists(found) || !S_ISDIR(found->st.st_mode))
        return lookup_exists(found) ? -ENOTDIR : -ENOENT;
    return found->kind == FOUND_TREE ? shown_in_tree(layer, found->path, shown) : 0;
}

int lookup_path_before_move(struct source *draft, const char *path, bool is_dir, char **before)
{
    struct layer *layer = (struct layer *)draft;
    HOLD_LAYER(layer, false);
    *before = NULL;
    struct known_dir *dir;
    int result = descend(layer, path, parent_length(path, strlen(path)), &dir);
    if (result == 0 && is_dir) {
        result = descend(layer, path, strlen(path), &dir);
        /* A directory that cannot be searched still lists its names. */
        result = result == -EACCES ? 0 : result;
    }
    if (!dir || (result < 0 && result != -ENODATA && !content_is_gone(result)))
        return error_value(result);
    return !dir->moved_from || (*before = path_before_move(dir, path)) ? 0 : -ENOMEM;
}

int lookup_find(struct layer *layer, const char *path, struct lookup *found)
{
    return lookup_locate(layer, path, found) ?: lookup_open(layer, found);
}

/* The host may have a file or a symlink where the tree has a directory. Nothing of it shows. */
static bool lacks_counterpart(struct layer *layer, const struct lookup *found)
{
    if (found->parent_in_tree || !found->host_path)
        return found->parent_in_tree;
    autofree char *dir = strndup(found->host_path, strlen(found->host_path) - found->below_tree);
    autoclose int fd = dir ? source_open(layer->host, dir, O_PATH | O_DIRECTORY, NULL) : -ENOMEM;
    return content_is_gone(fd);
}

static int look(struct layer *layer, struct lookup *found, bool needs_fd)
{
    const char *path = found->path;
    int fd = !found->parent_in_tree ? -ENOENT
             : *path                ? file_open_beneath(layer->folders.tree, path, O_PATH, 0, 0)
                                    : fcntl(layer->folders.tree, F_DUPFD_CLOEXEC, 0);
    if (fd >= 0) {
        found->fd = fd;
        if (fstat(fd, &found->st) < 0)
            return -errno;
        found->kind = format_is_whiteout(found->st.st_mode) ? FOUND_WHITEOUT : FOUND_TREE;
        if (!layer->has_deferred || !S_ISDIR(found->st.st_mode))
            return 0;
        return layer_fill(layer, fd) ?: fstat(fd, &found->st) < 0 ? -errno : 0;
    }
    if (fd == -ENOENT && found->host_path && !needs_fd &&
        snapshot_stat(layer->host, found->host_path, &found->st) == 0 &&
        !has_other_names(&found->st)) {
        found->kind = FOUND_HOST;
        return 0;
    }
    if (fd == -ENOENT && found->host_path)
        fd = source_open(layer->host, found->host_path, O_PATH, &found->st);
    if (fd < 0)
        return fd == -ENOENT || (content_is_gone(fd) && lacks_counterpart(layer, found)) ? 0 : fd;
    found->fd = fd;
    found->kind = FOUND_HOST;
    return 0;
}

int lookup_open(struct layer *layer, struct lookup *found)
{
    return look(layer, found, true);
}

int lookup_stat(struct layer *layer, const char *path, struct lookup *found)
{
    return lookup_locate(layer, path, found) ?: look(layer, found, false);
}

bool lookup_covers_host(struct layer *layer, const struct lookup *found)
{
    if (found->kind != FOUND_TREE || !found->host_path)
        return found->kind == FOUND_HOST || found->kind == FOUND_WHITEOUT;
    if (!host_lacks(layer, found->host_path))
        return true;
    /* The host may be between the two steps of a save. */
    AS_SELF(layer);
    return faccessat(layer->folders.base, origin_name(origin_key(found->host_path)).text, F_OK,
                     AT_EACCESS) == 0;
}

void lookup_free(struct lookup *found)
{
    free(found->host_path);
    close_fd(&found->fd);
    *found = (struct lookup){.fd = -1};
}

void lookup_forget_dir(struct layer *layer, const char *path)
{
    struct known_dir *dir = layer->dirs;
    if (path) {
        HASH_FIND(hh, layer->dirs, path, strlen(path), dir);
        if (dir) {
            HASH_DEL(layer->dirs, dir);
            layer->dir_bytes -= dir->bytes;
        }
        free_dir(&dir);
        return;
    }
    layer->dir_bytes = layer->largest_total = 0;
    HASH_DRAIN (each, layer->dirs)
        free_dir(&each);
}

bool lookup_knows_too_many(const struct layer *layer)
{
    return layer->dir_bytes > DIRS_SPARE_BYTES + 2 * layer->largest_total;
}

void lookup_forget_all(struct layer *layer)
{
    lookup_forget_dir(layer, NULL);
    HASH_DRAIN (known, layer->origins) {
        free(known->origin.path);
        free(known);
    }
}
