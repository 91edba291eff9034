/* A directory as the session sees it: the tree's names, then the host's that those do not cover. */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "draft/internal.h"

struct listing {
    struct source_dir dir;
    struct layer *layer;
    int tree;                /* O_PATH; -1 if the directory is only the host's */
    struct source_dir *host; /* NULL if nothing of the host shows */
    char *host_path;
};

/* The host directory that shows at `place`; NULL if none does. */
static int shown_path(struct layer *layer, const struct place *place, const char **path)
{
    if (!place_exists(place))
        return -ENOENT;
    if (!S_ISDIR(place->st.st_mode))
        return -ENOTDIR;
    *path = place->host_path;
    if (place->kind == PLACE_HOST)
        return 0;
    struct known_origin *known;
    int result = lookup_origin(layer, place->fd, "", &place->st, &known);
    *path = known ? known->origin.path : NULL;
    return result;
}

/* Below an untouched directory, opening the host's will say what is wrong with the path. */
static int find_directory(struct layer *layer, const char *path, struct place *place)
{
    int result = place_locate(layer, path, place);
    if (result < 0 || place->parent_in_tree)
        return result ?: place_open(layer, place);
    place->kind = PLACE_HOST;
    place->st.st_mode = S_IFDIR;
    return 0;
}

static int open_host_side(struct listing *listing, const struct place *place)
{
    struct source *host = listing->layer->host;
    const char *path;
    int result = shown_path(listing->layer, place, &path);
    if (result < 0 || !path)
        return result;
    if (!(listing->host_path = strdup(path)))
        return -ENOMEM;
    result = host->ops->dir_open(host, path, &listing->host);
    return content_is_gone(result) && place->kind == PLACE_TREE ? 0 : result;
}

static void release(struct listing *listing)
{
    if (listing->host)
        listing->host->ops->dir_close(listing->host);
    free(listing->host_path);
}

int listing_open(struct source *source, const char *path, struct source_dir **dir)
{
    struct layer *layer = (struct layer *)source;
    struct listing *listing = malloc(sizeof *listing);
    if (!listing)
        return -ENOMEM;
    *listing = (struct listing){{&layer_ops}, layer, -1};
    HOLD(layer, false);
    PLACE(place);
    int result = find_directory(layer, path, &place) ?: open_host_side(listing, &place);
    if (result < 0) {
        listing_close(&listing->dir);
        return result;
    }
    if (place.kind == PLACE_TREE)
        listing->tree = steal_fd(&place.fd);
    *dir = &listing->dir;
    return 0;
}

void listing_close(struct source_dir *dir)
{
    struct listing *listing = (struct listing *)dir;
    release(listing);
    close_fd(&listing->tree);
    free(listing);
}

int listing_open_host_dir(struct source *source, const char *path)
{
    struct layer *layer = (struct layer *)source;
    HOLD(layer, false);
    PLACE(place);
    const char *shown = NULL;
    int result = find_directory(layer, path, &place) ?: shown_path(layer, &place, &shown);
    if (result < 0 || !shown)
        return result < 0 ? result : -ENODATA;
    result = layer->host->ops->open_host_dir(layer->host, shown);
    return content_is_gone(result) && place.kind == PLACE_TREE ? -ENODATA : result;
}

struct name {
    UT_hash_handle hh;
    ino_t ino;
    unsigned char type; /* DT_WHT for a whiteout */
    char text[];
};

struct merge {
    struct listing *listing;
    struct name *names; /* of the tree */
    source_entry_fn *each;
    void *context;
};

static int collect(void *context, const char *text, unsigned char type, ino_t ino)
{
    struct merge *merge = context;
    struct listing *listing = merge->listing;
    struct stat st = {.st_mode = DTTOIF(type), .st_ino = ino, .st_nlink = 1};
    /* A directory may be readable and yet not searchable. Most FIFOs here are whiteouts. */
    if ((type == DT_FIFO || type == DT_UNKNOWN) &&
        fstatat(listing->tree, text, &st, AT_SYMLINK_NOFOLLOW) < 0)
        st.st_mode = type == DT_FIFO ? WHITEOUT_MODE : 0;
    struct known_origin *known = NULL;
    struct stat real;
    bool whiteout = format_is_whiteout(st.st_mode);
    if (!whiteout && lookup_origin(listing->layer, listing->tree, text, &st, &known) == 0 &&
        known && fstatat(listing->tree, text, &real, AT_SYMLINK_NOFOLLOW) == 0 &&
        describe_copy(listing->layer, listing->tree, text, &real) == 0)
        ino = real.st_ino;
    size_t length = strlen(text);
    struct name *name = malloc(sizeof *name + length + 1);
    if (!name)
        return -ENOMEM;
    *name = (struct name){.ino = ino, .type = whiteout ? DT_WHT : IFTODT(st.st_mode)};
    memcpy(name->text, text, length + 1);
    HASH_ADD_KEYPTR(hh, merge->names, name->text, length, name);
    if (name->hh.tbl)
        return 0;
    free(name);
    return -ENOMEM;
}

static int pass_uncovered(void *context, const char *text, unsigned char type, ino_t ino)
{
    struct merge *merge = context;
    struct name *name;
    HASH_FIND_STR(merge->names, text, name);
    return name ? 0 : merge->each(merge->context, text, type, ino);
}

/* The tree's names are read under the lock, and handed on outside it. */
static int list(struct listing *listing, bool locked, source_entry_fn *each, void *context)
{
    struct merge merge = {listing, NULL, each, context};
    int result = 0;
    if (listing->tree >= 0) {
        struct layer *held = locked ? NULL : layer_lock(listing->layer, false);
        result = content_list(listing->tree, "", collect, &merge);
        if (held)
            layer_unlock(&held);
    }
    if (result == 0 && listing->host)
        result = listing->host->ops->dir_list(listing->host, pass_uncovered, &merge);
    struct name *name = merge.names;
    HASH_CLEAR(hh, merge.names);
    for (struct name *next; name; name = next) {
        next = name->hh.next;
        if (result == 0 && name->type != DT_WHT)
            result = each(context, name->text, name->type, name->ino);
        free(name);
    }
    return result;
}

int listing_list(struct source_dir *dir, source_entry_fn *each, void *context)
{
    return list((struct listing *)dir, false, each, context);
}

static int refuse_any(void *context, const char *name, unsigned char type, ino_t ino)
{
    (void)context, (void)name, (void)type, (void)ino;
    return -ENOTEMPTY;
}

int listing_check_empty(struct layer *layer, const struct place *place)
{
    /* Removing a directory needs no permission on it. */
    AS_SELF(layer);
    struct listing listing = {.layer = layer, .tree = place->kind == PLACE_TREE ? place->fd : -1};
    int result = open_host_side(&listing, place);
    bool shut = listing.tree >= 0 && !layer->is_root && (place->st.st_mode & 0500) != 0500;
    if (result == 0 && shut)
        result = intent_open_up(layer, place->path, place->fd, place->st.st_mode, 0500);
    if (result == 0)
        result = list(&listing, true, refuse_any, NULL);
    release(&listing);
    return intent_finish(layer, result);
}

static int stat_on_host(struct listing *listing, const char *name, struct source_file *file)
{
    int result = listing->host->ops->dir_stat(listing->host, name, file);
    file->borrowed = true;
    if (result < 0 || !has_other_names(&file->st))
        return result;
    autofree char *path = content_join(listing->host_path, name);
    autoclose int fd = path ? host_open(listing->layer, path, O_PATH, &file->st) : -ENOMEM;
    autoclose int copy = -1;
    result = fd < 0 ? fd : describe_linked(listing->layer, fd, &file->st, &copy);
    file->borrowed = copy < 0;
    return result;
}

int listing_stat(struct source_dir *dir, const char *name, struct source_file *file)
{
    struct listing *listing = (struct listing *)dir;
    HOLD(listing->layer, false);
    if (listing->tree >= 0) {
        file->borrowed = false;
        if (fstatat(listing->tree, name, &file->st, AT_SYMLINK_NOFOLLOW) == 0)
            return format_is_whiteout(file->st.st_mode)
                       ? -ENOENT
                       : describe_copy(listing->layer, listing->tree, name, &file->st);
        if (errno != ENOENT)
            return -errno;
    }
    return listing->host ? stat_on_host(listing, name, file) : -ENOENT;
}
