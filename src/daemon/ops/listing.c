#include "daemon/ops/listing.h"

#include <dirent.h>
#include <string.h>
#include <utlist.h>

#include "base/hash.h"
#include "daemon/gate/placeholders.h"
#include "daemon/gate/view_tree.h"

enum {
    SESSION_BYTES_MAX = 512 << 20
};

struct listing *listing_new(struct connection *connection)
{
    struct listing *listing = calloc(1, sizeof *listing);
    HOLD_CONNECTION(connection);
    if (listing)
        DL_APPEND(connection->listings, listing);
    return listing;
}

void listing_free(struct connection *connection, struct listing *listing)
{
    listing_rest(connection->session, listing, true);
    HOLD_CONNECTION(connection);
    DL_DELETE(connection->listings, listing);
    free(listing);
}

struct listing *listing_of(const struct fuse_file_info *info)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel returns what opendir gave it */
    return (struct listing *)(uintptr_t)info->fh;
}

void listing_rest(struct session *session, struct listing *listing, bool done)
{
    size_t bytes = listing->items.capacity + listing->names.capacity;
    session->listing_bytes -= listing->charged;
    if (done || session->listing_bytes + bytes > SESSION_BYTES_MAX) {
        buffer_free(&listing->items);
        buffer_free(&listing->names);
        listing->is_taken = false;
        bytes = 0;
    }
    session->listing_bytes += listing->charged = bytes;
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
    listing->end = 0;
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
    listing_rest(call->session, listing, true);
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

int listing_fill(const struct call *call, const struct parent_dir *parent, struct listing *listing,
                 off_t offset, struct page *page, listing_describe_fn *describe)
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
    listing->end = reached;
    return 0;
}

void listing_reply(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                   struct listing *listing, listing_read_fn *read_page)
{
    if (offset != 0 && offset == listing->end) {
        fuse_reply_buf(req, NULL, 0);
        return;
    }
    autocall struct call call = call_begin(req);
    autofree char *data = malloc(size);
    struct page page = {data, size, 0};
    int result = offset < 0 ? -EINVAL
                 : data     ? read_page(&call, id, listing, offset, &page)
                            : -ENOMEM;
    if (result == 0)
        fuse_reply_buf(req, data, page.used);
    call_fail(&call, result);
}
