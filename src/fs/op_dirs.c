/* Listing directories. */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "fs/control.h"
#include "fs/listing.h"
#include "fs/operations.h"

/* Whether the kernel's copy of the listing is still right, by all that the watch has reported. */
static bool is_unchanged(const struct call *call, const struct node *node)
{
    HOLD(&call->connection->lock);
    const struct directory *dir = node->directory;
    return dir->trust == TRUST_WATCHED && dir->listed == dir->changes;
}

static int check_readable(const struct call *call, struct node *node)
{
    autotarget struct target target = TARGET_INITIALIZER;
    int result = resolve_open(call, node, NEED_READ, NULL, O_PATH | O_DIRECTORY, &target);
    if (result < 0 || target.fd < 0 || call->session->rules->user.uid == 0)
        return result;
    return faccessat(AT_FDCWD, file_fd_path(target.fd).text, R_OK, AT_EACCESS) < 0 ? -errno : 0;
}

static int open_directory(const struct call *call, struct node *node, struct fuse_file_info *info)
{
    autospot struct spot spot = {0};
    int result = resolve_dir(call, node, &spot);
    if (result < 0 || (result = spot_permit(call, &spot, NEED_READ, "list")) < 0)
        return result;
    if (node->is_control)
        return control_open_directory(call, node, info);
    info->keep_cache = is_unchanged(call, node);
    if (!info->keep_cache && (result = check_readable(call, node)) < 0)
        return result;
    struct listing *listing = listing_new(call->connection);
    if (!listing)
        return -ENOMEM;
    entry_record_reading(call, node, &spot, READING_LIST);
    pthread_mutex_lock(&call->connection->lock);
    if (!info->keep_cache)
        node->directory->listed = node->directory->changes;
    info->cache_readdir = node->directory->trust == TRUST_WATCHED;
    pthread_mutex_unlock(&call->connection->lock);
    info->fh = (uintptr_t)listing;
    fuse_reply_open(call->req, info);
    return 0;
}

void op_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    autocall struct call call = call_begin(req);
    struct node *node = node_of(call.connection, id);
    int result = open_directory(&call, node, info);
    pthread_mutex_lock(&call.connection->lock);
    bool is_removed = result == -ESTALE && node->is_unlinked;
    pthread_mutex_unlock(&call.connection->lock);
    call_fail(&call, is_removed ? -ENOENT : result);
}

struct page {
    char *data;
    size_t size, used;
};

static bool has_room(const struct call *call, const struct page *page, const char *name)
{
    return fuse_add_direntry_plus(call->req, NULL, 0, name, NULL, 0) <= page->size - page->used;
}

static void put(const struct call *call, struct page *page, const char *name,
                const struct fuse_entry_param *entry, off_t next)
{
    page->used += fuse_add_direntry_plus(call->req, page->data + page->used,
                                         page->size - page->used, name, entry, next);
}

static void put_dots(const struct call *call, const struct node *dir, off_t offset,
                     struct page *page)
{
    HOLD(&call->connection->lock);
    const struct node *nodes[] = {dir, dir->names ? dir->names->dir : dir};
    for (; offset < LISTING_FIRST_OFFSET && has_room(call, page, ".."); offset++) {
        struct fuse_entry_param entry = {.attr.st_mode = S_IFDIR};
        entry.attr.st_ino = entry_shown_ino(call->session, nodes[offset]->dev, nodes[offset]->ino);
        put(call, page, offset ? ".." : ".", &entry, offset + 1);
    }
}

/* Whether the kernel has this file's attributes already, as when git has looked at each first. */
static bool is_known(const struct call *call, const struct parent *parent, const char *name,
                     const struct listing_item *item, struct stat *shown)
{
    HOLD(&call->connection->lock);
    const struct node *node = node_child(call->connection, parent->node, name);
    if (!node || item->type != DT_REG || node->ino != item->ino ||
        parent->node->directory->trust != TRUST_WATCHED)
        return false;
    shown->st_ino = entry_shown_ino(call->session, node->dev, node->ino);
    return true;
}

/* 1 if the name is to be listed, 0 if not. `entry` has a node only if it was looked at. */
static int describe(const struct call *call, const struct parent *parent, const char *name,
                    const struct listing_item *item, struct fuse_entry_param *entry)
{
    *entry =
        (struct fuse_entry_param){.attr = {.st_ino = item->ino, .st_mode = DTTOIF(item->type)}};
    if (parent->spot.is_control)
        return 1;
    autospot struct spot spot = {0};
    struct stat st = {0};
    if (is_known(call, parent, name, item, &entry->attr)) {
        int result = spot_child(call, &parent->spot, name, &spot);
        if (result == 0)
            result = spot_judge(call, &parent->spot, name, false, &spot);
        return result < 0 ? result : spot.verdict.level != VERDICT_HIDE;
    }
    int result = entry_find(call, parent, name, NULL, &spot, &st);
    if (result == -ENOENT || result == -ESTALE || spot.is_control)
        return 0;
    if (result == 0)
        result = entry_make(call, parent, name, &spot, &st, entry);
    if (result == 0 || !spot.path)
        return result < 0 ? result : 1;
    /* The directory can be read but not searched, or the source has failed on this one name. */
    bool may_be_dir = item->type == DT_DIR || item->type == DT_UNKNOWN;
    result = spot_judge(call, &parent->spot, name, may_be_dir, &spot);
    return result < 0 ? result : spot.verdict.level != VERDICT_HIDE;
}

static int fill_page(const struct call *call, const struct parent *parent, struct listing *listing,
                     off_t offset, struct page *page)
{
    put_dots(call, parent->node, offset, page);
    size_t count = listing_count(listing), at = listing_seek(listing, offset);
    off_t reached = offset < LISTING_FIRST_OFFSET ? LISTING_FIRST_OFFSET : offset;
    for (; at < count; at++) {
        const struct listing_item *item = listing_item(listing, at);
        const char *name = listing->names.data + item->name;
        struct fuse_entry_param entry;
        if (!has_room(call, page, name))
            return 0;
        int shown = describe(call, parent, name, item, &entry);
        if (shown < 0)
            return page->used ? 0 : shown;
        if (shown)
            put(call, page, name, &entry, reached = item->next_position);
    }
    listing->end = reached;
    return 0;
}

static uint32_t changes_of(const struct call *call, const struct node *dir)
{
    HOLD(&call->connection->lock);
    return dir->directory->changes;
}

static int read_directory(const struct call *call, fuse_ino_t id, struct listing *listing,
                          off_t offset, struct page *page)
{
    autoparent struct parent parent = {0};
    int result = parent_resolve(call, id, &parent);
    if (result == 0)
        result = spot_permit(call, &parent.spot, NEED_READ, "list");
    if (result < 0 || (result = parent_open(call, &parent)) < 0)
        return result == -ESTALE ? -ENOENT : result;
    if (!parent.spot.is_control && (offset == 0 || !listing->is_taken)) {
        listing->changes = changes_of(call, parent.node);
        if ((result = listing_take(call, listing, &parent)) < 0)
            return result;
    }
    result = fill_page(call, &parent, listing, offset, page);
    if (!parent.spot.is_control)
        listing_rest(call->session, listing, listing->end != 0);
    /* The kernel caches what it gets here, even from an outdated snapshot. */
    HOLD(&call->connection->lock);
    struct directory *dir = parent.node->directory;
    if (listing->changes != dir->changes)
        dir->listed = dir->changes - 1;
    return result;
}

void op_readdirplus(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                    struct fuse_file_info *info)
{
    struct listing *listing = listing_of(info);
    if (offset != 0 && offset == listing->end) {
        fuse_reply_buf(req, NULL, 0);
        return;
    }
    autocall struct call call = call_begin(req);
    autofree char *data = malloc(size);
    struct page page = {data, size, 0};
    int result = offset < 0 ? -EINVAL
                 : data     ? read_directory(&call, id, listing, offset, &page)
                            : -ENOMEM;
    if (result == 0)
        fuse_reply_buf(req, data, page.used);
    call_fail(&call, result);
}

void op_releasedir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    (void)id;
    listing_free(fuse_req_userdata(req), listing_of(info));
    fuse_reply_err(req, 0);
}

void op_fsyncdir(fuse_req_t req, fuse_ino_t id, int only_data, struct fuse_file_info *info)
{
    (void)only_data, (void)info;
    autocall struct call call = call_begin(req);
    autotarget struct target target = TARGET_INITIALIZER;
    int result = resolve_open(&call, node_of(call.connection, id), NEED_READ, NULL,
                              O_RDONLY | O_DIRECTORY, &target);
    result = result ?: volume_sync_draft(target.spot.volume);
    call_end(&call);
    if (result == 0 && target.fd >= 0 && fsync(target.fd) < 0)
        result = -errno;
    call_finish(&call, result == -ESTALE ? 0 : result);
}
