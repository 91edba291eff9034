/* From a path that the session sees to the tree's file or the host's. */
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "draft/internal.h"

/* A directory of the tree, by the path that it has now. */
struct known_dir {
    UT_hash_handle hh;
    struct known_origin *origin;
    char path[];
};

int host_open(struct layer *layer, const char *path, int flags, struct stat *st)
{
    struct source_file file;
    int fd = layer->host->ops->open(layer->host, path, flags, 0, false, &file);
    if (fd >= 0 && st)
        *st = file.st;
    return fd;
}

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
        result = tag_read_pinned(layer->folders.links, st, &tag);
    }
    if (result < 0)
        return result == -ENODATA ? 0 : result;
    pthread_mutex_lock(&layer->tables);
    result = load_origin(layer, tag, origin);
    pthread_mutex_unlock(&layer->tables);
    return result;
}

static struct known_dir *find_dir(struct layer *layer, const char *path, size_t length)
{
    struct known_dir *dir;
    pthread_mutex_lock(&layer->tables);
    HASH_FIND(hh, layer->dirs, path, length, dir);
    pthread_mutex_unlock(&layer->tables);
    return dir;
}

/* Looks for the directory that is the first `length` bytes of `path`. -ENODATA: not in the tree. */
static int learn_dir(struct layer *layer, const char *path, size_t length, struct known_dir **out)
{
    uint64_t hash = hash_keyed(layer->additions, path, length);
    _Atomic uint64_t *absent = &layer->absent[hash % ABSENT_SLOTS];
    if (!layer->is_writing && atomic_load_explicit(absent, memory_order_relaxed) == hash)
        return -ENODATA;
    autofree struct known_dir *dir = calloc(1, sizeof *dir + length + 1);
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
    int result = lookup_origin(layer, fd, "", &st, &dir->origin);
    if (result < 0)
        return result;
    pthread_mutex_lock(&layer->tables);
    HASH_FIND(hh, layer->dirs, path, length, *out);
    if (!*out) {
        HASH_ADD_KEYPTR(hh, layer->dirs, dir->path, length, dir);
        *out = dir->hh.tbl ? steal_pointer(&dir) : NULL;
    }
    pthread_mutex_unlock(&layer->tables);
    return *out ? 0 : -ENOMEM;
}

static size_t parent_length(const char *path, size_t length)
{
    const char *slash = memrchr(path, '/', length);
    return slash ? (size_t)(slash - path) : 0;
}

int place_locate(struct layer *layer, const char *path, struct place *place)
{
    place_free(place);
    place->path = path;
    size_t wanted = parent_length(path, strlen(path));
    size_t reached = wanted;
    struct known_dir *dir;
    while (!(dir = find_dir(layer, path, reached)) && reached > 0)
        reached = parent_length(path, reached);
    int result = dir ? 0 : learn_dir(layer, path, 0, &dir);
    while (result == 0 && reached < wanted) {
        size_t next = reached + 1 + strcspn(path + reached + 1, "/");
        result = learn_dir(layer, path, next, &dir);
        if (result == 0)
            reached = next;
    }
    if (result < 0 && result != -ENODATA)
        return result;
    place->parent_in_tree = reached == wanted;
    if (!dir || !dir->origin)
        return place->parent_in_tree ? 0 : -ENOENT;
    place->host_path = content_join(dir->origin->origin.path, path + reached + (reached > 0));
    return place->host_path ? 0 : -ENOMEM;
}

int place_find(struct layer *layer, const char *path, struct place *place)
{
    return place_locate(layer, path, place) ?: place_open(layer, place);
}

int place_open(struct layer *layer, struct place *place)
{
    const char *path = place->path;
    int fd = !place->parent_in_tree ? -ENOENT
             : *path                ? file_open_beneath(layer->folders.tree, path, O_PATH, 0, 0)
                                    : fcntl(layer->folders.tree, F_DUPFD_CLOEXEC, 0);
    if (fd >= 0) {
        place->fd = fd;
        if (fstat(fd, &place->st) < 0)
            return -errno;
        place->kind = format_is_whiteout(place->st.st_mode) ? PLACE_WHITEOUT : PLACE_TREE;
        return 0;
    }
    if (fd == -ENOENT && place->host_path)
        fd = host_open(layer, place->host_path, O_PATH, &place->st);
    /* The host may have put a file or a symlink where a directory of the tree came from. */
    if (fd < 0)
        return fd == -ENOENT || (place->parent_in_tree && content_is_gone(fd)) ? 0 : fd;
    place->fd = fd;
    place->kind = PLACE_HOST;
    return 0;
}

bool place_covers_host(struct layer *layer, const struct place *place)
{
    if (place->kind != PLACE_TREE || !place->host_path)
        return place->kind == PLACE_HOST || place->kind == PLACE_WHITEOUT;
    autoclose int fd = host_open(layer, place->host_path, O_PATH, NULL);
    if (!content_is_gone(fd))
        return true;
    /* The host may be between the two steps of a save. */
    AS_SELF(layer);
    return faccessat(layer->folders.base, origin_name(origin_key(place->host_path)).text, F_OK,
                     AT_EACCESS) == 0;
}

void place_free(struct place *place)
{
    free(place->host_path);
    close_fd(&place->fd);
    *place = (struct place){.fd = -1};
}

void lookup_forget_dir(struct layer *layer, const char *path)
{
    struct known_dir *dir = layer->dirs;
    if (path) {
        HASH_FIND(hh, layer->dirs, path, strlen(path), dir);
        if (dir)
            HASH_DEL(layer->dirs, dir);
        free(dir);
        return;
    }
    HASH_CLEAR(hh, layer->dirs);
    for (struct known_dir *next; dir; dir = next) {
        next = dir->hh.next;
        free(dir);
    }
}

void lookup_free(struct layer *layer)
{
    lookup_forget_dir(layer, NULL);
    struct known_origin *known = layer->origins;
    HASH_CLEAR(hh, layer->origins);
    for (struct known_origin *next; known; known = next) {
        next = known->hh.next;
        free(known->origin.path);
        free(known);
    }
}
