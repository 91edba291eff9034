#include "daemon/ops/listing.h"

#include <dirent.h>
#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/hash.h"
#include "daemon/gate/placeholders.h"
#include "daemon/gate/view_tree.h"

enum {
    /* Past either, a reader that comes back costs a new snapshot. */
    KEPT_MAX = 64,
    SESSION_BYTES_MAX = 512 << 20,
};

/* The reply to one request to read a directory. */
struct page {
    char *data;
    size_t size, used;
    off_t end; /* the offset after the last name, if that is in it; else 0 */
};

void listing_free(struct listing **listing)
{
    if (!*listing)
        return;
    buffer_free(&(*listing)->items);
    buffer_free(&(*listing)->names);
    free(steal_pointer(listing));
}

static size_t bytes_of(const struct listing *listing)
{
    return listing->items.capacity + listing->names.capacity;
}

/* With the connection's lock. */
static struct listing *take_out(struct connection *connection, struct listing *listing)
{
    DL_DELETE(connection->listings, listing);
    connection->listing_count--;
    connection->session->listing_bytes -= bytes_of(listing);
    return listing;
}

/* With the connection's lock. */
static struct listing *find_kept(struct connection *connection, const struct node *dir)
{
    struct listing *listing;
    DL_SEARCH_SCALAR(connection->listings, listing, dir, dir->directory->number);
    return listing ? take_out(connection, listing) : NULL;
}

/* With the connection's lock. */
static void free_kept(struct connection *connection, const struct node *dir)
{
    for (struct listing *listing; (listing = find_kept(connection, dir));)
        listing_free(&listing);
}

void listing_free_all(struct connection *connection)
{
    while (connection->listings)
        listing_free(&(struct listing *){take_out(connection, connection->listings)});
}

struct listing *listing_get(struct connection *connection, struct node *dir, off_t offset)
{
    struct node_directory *directory = dir->directory;
    HOLD_CONNECTION(connection);
    directory->listed_ms = clock_monotonic_ms();
    if (offset == 0) {
        free_kept(connection, dir);
        directory->readings++;
        directory->end = 0;
    }
    struct listing *listing = find_kept(connection, dir);
    if (!listing && (listing = malloc(sizeof *listing)))
        *listing =
            (struct listing){.dir = directory->number, directory->readings, directory->changes};
    return listing;
}

/* After a page. Returns whether the directory has changed since the snapshot. */
static bool put_back(struct connection *connection, struct node *dir, struct listing **listing,
                     off_t end)
{
    struct node_directory *directory = dir->directory;
    HOLD_CONNECTION(connection);
    directory->listed_ms = clock_monotonic_ms();
    bool is_outdated = (*listing)->changes != directory->changes;
    if ((*listing)->readings != directory->readings)
        return is_outdated;
    if (end) {
        directory->end = end;
        free_kept(connection, dir);
    } else if (connection->session->listing_bytes + bytes_of(*listing) <= SESSION_BYTES_MAX) {
        connection->session->listing_bytes += bytes_of(*listing);
        DL_APPEND(connection->listings, *listing);
        *listing = NULL;
        if (++connection->listing_count > KEPT_MAX)
            listing_free(&(struct listing *){take_out(connection, connection->listings)});
    }
    return is_outdated;
}

static size_t listing_count(const struct listing *listing)
{
    return listing->items.length / sizeof(struct listing_item);
}

static const struct listing_item *listing_item(const struct listing *listing, size_t index)
{
    return (const struct listing_item *)listing->items.data + index;
}

static int add(struct listing *listing, struct listing_item item, const char *name, size_t length)
{
    if (listing->names.length > INT32_MAX)
        return -EOVERFLOW;
    item.name = (uint32_t)listing->names.length;
    buffer_append(&listing->items, &item, sizeof item);
    buffer_append(&listing->names, name, length);
    buffer_append(&listing->names, "", 1);
    return listing->items.failed || listing->names.failed ? -ENOMEM : 0;
}

static int by_position(const void *a, const void *b)
{
    off_t left = ((const struct listing_item *)a)->position;
    off_t right = ((const struct listing_item *)b)->position;
    return (left > right) - (left < right);
}

/* The source's own offsets keep its order. Where they do not rise, hashes of the names serve. */
static void assign_offsets(struct listing *listing)
{
    struct listing_item *items = (struct listing_item *)listing->items.data;
    size_t count = listing_count(listing), rising = 0;
    for (off_t last = LISTING_FIRST_OFFSET; rising < count && items[rising].next_position > last;)
        last = items[rising++].next_position;
    listing->is_taken = true;
    if (rising == count)
        return;
    for (size_t i = 0; i < count; i++) {
        const char *name = listing->names.data + items[i].name;
        items[i].position = (off_t)(hash_stable(name, strlen(name)) >> 34) + LISTING_FIRST_OFFSET;
    }
    qsort(items, count, sizeof *items, by_position);
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && items[i].position < items[i - 1].next_position)
            items[i].position = items[i - 1].next_position;
        items[i].next_position = items[i].position + 1;
    }
}

static int add_names(struct listing *listing, const char *names, size_t length, unsigned char type)
{
    int result = 0;
    for (size_t at = 0, size; result == 0 && at < length; at += size + 1) {
        size = strnlen(names + at, length - at);
        bool is_dir = size > 0 && names[at + size - 1] == '/';
        const struct listing_item item = {.ino = at + 1, .type = is_dir ? DT_DIR : type};
        result = add(listing, item, names + at, size - is_dir);
    }
    return result;
}

int listing_take_names(struct listing *listing, const char *names, size_t length)
{
    int result = add_names(listing, names, length, DT_REG);
    if (result == 0)
        assign_offsets(listing);
    return result;
}

struct taking {
    struct listing *listing;
    struct buffer covered; /* the view tree's names */
    off_t start;           /* the position after the hidden names that the directory begins with */
};

/*
 * An offset is often a hash of the next name, with which a session could test for a hidden one. So
 * the neighbours get the offsets that they would have without it.
 */
static void leave_out(struct taking *taking, const struct gate_entry *entry)
{
    struct listing_item *items = (struct listing_item *)taking->listing->items.data;
    size_t count = listing_count(taking->listing);
    if (entry->position == taking->start)
        taking->start = entry->next_position;
    else if (count > 0 && items[count - 1].next_position == entry->position)
        items[count - 1].next_position = entry->next_position;
}

static int take_entry(void *context, const struct gate_entry *entry)
{
    struct taking *taking = context;
    const struct buffer *covered = &taking->covered;
    bool is_left_out = !entry->name;
    for (size_t at = 0; !is_left_out && at < covered->length; at += strlen(covered->data + at) + 1)
        is_left_out = strcmp(covered->data + at, entry->name) == 0;
    if (is_left_out) {
        leave_out(taking, entry);
        return 0;
    }
    const struct listing_item item = {entry->position == taking->start ? 0 : entry->position,
                                      entry->next_position, entry->ino, 0, entry->type};
    return add(taking->listing, item, entry->name, strlen(entry->name));
}

int listing_take(const struct call *call, struct listing *listing, const struct parent_dir *parent)
{
    struct taking taking = {listing};
    if (parent->judged.view_path)
        view_tree_list(call->session, parent->judged.view_path, &taking.covered);
    placeholders_list(call, &parent->judged, &taking.covered);
    int result = taking.covered.failed
                     ? -ENOMEM
                     : add_names(listing, taking.covered.data, taking.covered.length, DT_UNKNOWN);
    result = result ?: gate_list(call, &parent->judged, parent->open, take_entry, &taking);
    buffer_free(&taking.covered);
    if (result == 0)
        assign_offsets(listing);
    return result;
}

static size_t listing_seek(const struct listing *listing, off_t offset)
{
    size_t low = 0, count = listing_count(listing);
    if (offset <= LISTING_FIRST_OFFSET)
        return 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (listing_item(listing, middle)->next_position > offset)
            high = middle;
        else
            low = middle + 1;
    }
    /* If the name at `offset` is gone, the one before it now reaches past there. */
    off_t position = low < count ? listing_item(listing, low)->position : 0;
    return position > 0 && position < offset ? low + 1 : low;
}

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
    HOLD_CONNECTION(call->connection);
    const struct node *nodes[] = {dir, dir->names ? dir->names->dir : dir};
    for (; offset < LISTING_FIRST_OFFSET && has_room(call, page, ".."); offset++) {
        struct fuse_entry_param entry = {.attr.st_mode = S_IFDIR};
        entry.attr.st_ino = entry_shown_ino(call->session, nodes[offset]->dev, nodes[offset]->ino);
        put(call, page, offset ? ".." : ".", &entry, offset + 1);
    }
}

static int fill(const struct call *call, const struct parent_dir *parent,
                const struct listing *listing, off_t offset, struct page *page,
                listing_describe_fn *describe)
{
    put_dots(call, parent->node, offset, page);
    size_t count = listing_count(listing), at = listing_seek(listing, offset);
    off_t reached = offset < LISTING_FIRST_OFFSET ? LISTING_FIRST_OFFSET : offset;
    for (; at < count; at++) {
        const struct listing_item *item = listing_item(listing, at);
        const char *name = listing->names.data + item->name;
        struct fuse_entry_param entry = {
            .attr = {.st_ino = item->ino, .st_mode = DTTOIF(item->type)}};
        if (!has_room(call, page, name))
            return 0;
        int shown = describe ? describe(call, parent, name, item, &entry) : 1;
        if (shown < 0)
            return page->used ? 0 : shown;
        if (shown)
            put(call, page, name, &entry, reached = item->next_position);
    }
    page->end = reached;
    return 0;
}

/*
 * The kernel starts to use its copy of a listing once an empty reply has ended it. Where no watch
 * would tell when to drop that, a reply too short for a name ends the listing just as well.
 */
static void reply_end(fuse_req_t req, const struct node *dir)
{
    static const uint64_t nothing;
    struct connection *connection = connection_lock(fuse_req_userdata(req));
    bool may_keep = dir->directory->trust == TRUST_WATCHED;
    dir->directory->listed_ms = clock_monotonic_ms();
    connection_unlock(connection);
    fuse_reply_buf(req, (const char *)&nothing, may_keep ? 0 : sizeof nothing);
}

bool listing_reply_if_over(fuse_req_t req, struct node *dir, off_t offset)
{
    struct connection *connection = connection_lock(fuse_req_userdata(req));
    bool is_over = offset != 0 && offset == dir->directory->end;
    connection_unlock(connection);
    if (is_over)
        reply_end(req, dir);
    return is_over;
}

int listing_reply(const struct call *call, const struct parent_dir *parent,
                  struct listing **listing, size_t size, off_t offset,
                  listing_describe_fn *describe)
{
    autofree char *data = malloc(size);
    struct page page = {data, size};
    int result = offset < 0 ? -EINVAL
                 : data     ? fill(call, parent, *listing, offset, &page, describe)
                            : -ENOMEM;
    if (result < 0)
        return result;
    connection_lock(call->connection);
    const struct notice notice = {parent->node->dev, parent->node->ino, 0, ""};
    connection_unlock(call->connection);
    /* The kernel keeps what it gets here, even if it has just been told to drop the listing. */
    if (put_back(call->connection, parent->node, listing, page.end) && describe)
        invalidate_post(call->connection, &notice);
    if (page.used)
        fuse_reply_buf(call->req, data, page.used);
    else
        reply_end(call->req, parent->node);
    return 0;
}
