/* A directory as the session sees it: the tree's names, then the host's that those do not cover. */
#include <fcntl.h>
#include <string.h>

#include "draft/layer/internal.h"

struct host_side {
    struct source_dir *dir;
    char *path;
};

struct merged_listing {
    struct source_dir dir;
    struct layer *layer;
    char *path;
    int tree;                  /* O_PATH; -1 if the directory is only the host's */
    struct host_side hosts[2]; /* those of struct shown that the host has */
    size_t host_count;
};

/* Below an untouched directory, opening the host's will say what is wrong with the path. */
static int find_directory(struct layer *layer, const char *path, struct lookup *found)
{
    int result = lookup_locate(layer, path, found);
    if (result < 0 || found->parent_in_tree)
        return result ?: lookup_open(layer, found);
    found->kind = FOUND_HOST;
    found->st.st_mode = S_IFDIR;
    return 0;
}

static int open_host_sides(struct merged_listing *listing, const struct lookup *found)
{
    struct source *host = listing->layer->host;
    struct shown shown;
    int result = shown_at(listing->layer, found, &shown);
    for (size_t i = 0; result == 0 && i < shown.count; i++) {
        struct host_side *side = &listing->hosts[listing->host_count];
        result = host->ops->dir_open(host, shown.paths[i], &side->dir);
        if (result == 0) {
            listing->host_count++;
            result = (side->path = strdup(shown.paths[i])) ? 0 : -ENOMEM;
        } else if (content_is_gone(result) && (found->kind == FOUND_TREE || i > 0)) {
            result = 0;
        }
    }
    return result;
}

static void release(struct merged_listing *listing)
{
    for (size_t i = 0; i < listing->host_count; i++) {
        listing->hosts[i].dir->ops->dir_close(listing->hosts[i].dir);
        free(listing->hosts[i].path);
    }
    free(listing->path);
}

int listing_open(struct source *source, const char *path, struct source_dir **dir)
{
    struct layer *layer = (struct layer *)source;
    struct merged_listing *listing = malloc(sizeof *listing);
    if (!listing)
        return -ENOMEM;
    *listing = (struct merged_listing){{&layer_ops}, layer, strdup(path), -1};
    HOLD_LAYER(layer, false);
    LOOKUP(found);
    int result = listing->path ? find_directory(layer, path, &found) : -ENOMEM;
    result = result ?: open_host_sides(listing, &found);
    if (result < 0) {
        listing_close(&listing->dir);
        return result;
    }
    if (found.kind == FOUND_TREE)
        listing->tree = steal_fd(&found.fd);
    *dir = &listing->dir;
    return 0;
}

void listing_close(struct source_dir *dir)
{
    struct merged_listing *listing = (struct merged_listing *)dir;
    release(listing);
    close_fd(&listing->tree);
    free(listing);
}

int listing_open_host_dir(struct source *source, const char *path)
{
    struct layer *layer = (struct layer *)source;
    HOLD_LAYER(layer, false);
    LOOKUP(found);
    struct shown shown = {0};
    int result = find_directory(layer, path, &found) ?: shown_at(layer, &found, &shown);
    if (result < 0)
        return result;
    autoclose int only = -ENODATA;
    for (size_t i = 0; i < shown.count; i++) {
        autoclose int fd = layer->host->ops->open_host_dir(layer->host, shown.paths[i]);
        /* Nothing in the parent would tell if the origin of a moved directory came back. */
        bool is_moved_origin = i == 0 && shown.origin && strcmp(shown.paths[0], path) != 0;
        if (content_is_gone(fd) && !is_moved_origin)
            continue;
        if (fd < 0 || only >= 0)
            return fd < 0 ? fd : -EMLINK;
        only = steal_fd(&fd);
    }
    return only < 0 ? only : steal_fd(&only);
}

bool listing_follows_host(struct source *source, const char *path)
{
    struct layer *layer = (struct layer *)source;
    struct source *host = layer->host;
    if (!host->ops->follows_host)
        return true;
    HOLD_LAYER(layer, false);
    LOOKUP(found);
    struct shown shown = {0};
    bool follows = find_directory(layer, path, &found) < 0 || shown_at(layer, &found, &shown) < 0;
    for (size_t i = 0; !follows && i < shown.count; i++)
        follows = host->ops->follows_host(host, shown.paths[i]);
    return follows;
}

struct name {
    UT_hash_handle hh;
    ino_t ino;
    unsigned char type; /* DT_WHT for a whiteout */
    char text[];
};

struct merge {
    struct name *names; /* of all sides but the last */
    bool is_last_side;
    source_entry_fn *each;
    void *context;
};

static int add_name(struct merge *merge, const char *text, unsigned char type, ino_t ino)
{
    size_t length = strlen(text);
    struct name *name = malloc(sizeof *name + length + 1);
    if (!name)
        return -ENOMEM;
    *name = (struct name){.ino = ino, .type = type};
    memcpy(name->text, text, length + 1);
    HASH_ADD_KEYPTR(hh, merge->names, name->text, length, name);
    if (name->hh.tbl)
        return 0;
    free(name);
    return -ENOMEM;
}

static int add_tree_name(struct merge *merge, const struct merged_listing *listing,
                         const char *text, unsigned char type, ino_t ino)
{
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
    return add_name(merge, text, whiteout ? DT_WHT : IFTODT(st.st_mode), ino);
}

static int take_uncovered(void *context, const char *text, unsigned char type, ino_t ino)
{
    struct merge *merge = context;
    struct name *name;
    HASH_FIND_STR(merge->names, text, name);
    if (name)
        return 0;
    return merge->is_last_side ? merge->each(merge->context, text, type, ino)
                               : add_name(merge, text, type, ino);
}

/* The tree's names are read under the lock, and handed on outside it. */
static int list(struct merged_listing *listing, bool locked, source_entry_fn *each, void *context)
{
    struct merge merge = {.each = each, .context = context};
    int result = 0;
    if (listing->tree >= 0) {
        struct layer *held = locked ? NULL : layer_lock(listing->layer, false);
        autodir struct dir tree = dir_open(listing->tree, "");
        for (const struct dirent *entry; result == 0 && (entry = dir_next(&tree));)
            result = add_tree_name(&merge, listing, entry->d_name, entry->d_type, entry->d_ino);
        result = result ?: tree.error;
        if (held)
            layer_unlock(&held);
    }
    for (size_t i = 0; result == 0 && i < listing->host_count; i++) {
        struct source_dir *host = listing->hosts[i].dir;
        merge.is_last_side = i + 1 == listing->host_count;
        result = host->ops->dir_list(host, take_uncovered, &merge);
    }
    HASH_DRAIN (name, merge.names) {
        if (result == 0 && name->type != DT_WHT)
            result = each(context, name->text, name->type, name->ino);
        free(name);
    }
    return result;
}

int listing_list(struct source_dir *dir, source_entry_fn *each, void *context)
{
    return list((struct merged_listing *)dir, false, each, context);
}

static int refuse_any(void *context UNUSED, const char *name UNUSED, unsigned char type UNUSED,
                      ino_t ino UNUSED)
{
    return -ENOTEMPTY;
}

int listing_check_empty(struct layer *layer, const struct lookup *found)
{
    /* Removing a directory needs no permission on it. */
    AS_SELF(layer);
    struct merged_listing listing = {.layer = layer,
                                     .tree = found->kind == FOUND_TREE ? found->fd : -1};
    int result = open_host_sides(&listing, found);
    bool shut = listing.tree >= 0 && !layer->is_root && (found->st.st_mode & 0500) != 0500;
    if (result == 0 && shut)
        result = intent_open_up(layer, found->path, found->fd, found->st.st_mode, 0500);
    result = result ?: list(&listing, true, refuse_any, NULL);
    release(&listing);
    return intent_finish(layer, result);
}

static int stat_on_host(struct layer *layer, const struct host_side *side, const char *name,
                        struct source_file *file)
{
    int result = side->dir->ops->dir_stat(side->dir, name, file);
    file->borrowed = true;
    if (result < 0 || !has_other_names(&file->st))
        return result;
    autofree char *path = content_join(side->path, name);
    autoclose int fd = path ? source_open(layer->host, path, O_PATH, &file->st) : -ENOMEM;
    autoclose int copy = -1;
    result = fd < 0 ? fd : describe_linked(layer, path, fd, &file->st, &copy);
    file->borrowed = copy < 0;
    return result;
}

static int describe_in_tree(const struct merged_listing *listing, const char *name, struct stat *st)
{
    if (format_is_whiteout(st->st_mode))
        return -ENOENT;
    int result = describe_copy(listing->layer, listing->tree, name, st);
    if (result < 0 || !S_ISDIR(st->st_mode))
        return result;
    autofree char *path = content_join(listing->path, name);
    if (path)
        describe_shown(listing->layer, path, st);
    return path ? 0 : -ENOMEM;
}

int listing_stat(struct source_dir *dir, const char *name, struct source_file *file)
{
    struct merged_listing *listing = (struct merged_listing *)dir;
    HOLD_LAYER(listing->layer, false);
    if (listing->tree >= 0) {
        file->borrowed = false;
        if (fstatat(listing->tree, name, &file->st, AT_SYMLINK_NOFOLLOW) == 0)
            return describe_in_tree(listing, name, &file->st);
        if (errno != ENOENT)
            return -errno;
    }
    int result = -ENOENT;
    for (size_t i = 0; result == -ENOENT && i < listing->host_count; i++)
        result = stat_on_host(listing->layer, &listing->hosts[i], name, file);
    return result;
}
