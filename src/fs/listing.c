#include "fs/listing.h"

#include <dirent.h>
#include <string.h>
#include <utlist.h>

#include "base/hash.h"
#include "fs/placeholders.h"
#include "fs/places.h"

enum {
    SESSION_BYTES_MAX = 512 << 20
};

struct listing *listing_new(struct connection *connection)
{
    struct listing *listing = calloc(1, sizeof *listing);
    HOLD(&connection->lock);
    if (listing)
        DL_APPEND(connection->listings, listing);
    return listing;
}

void listing_free(struct connection *connection, struct listing *listing)
{
    listing_rest(connection->session, listing, true);
    HOLD(&connection->lock);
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

size_t listing_count(const struct listing *listing)
{
    return listing->items.length / sizeof(struct listing_item);
}

const struct listing_item *listing_item(const struct listing *listing, size_t index)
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
static void settle_order(struct listing *listing)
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
        settle_order(listing);
    return result;
}

struct taking {
    const struct call *call;
    const struct parent *parent;
    struct listing *listing;
    struct buffer covered; /* the frame's names */
    off_t start;           /* the position after the hidden names that the directory begins with */
};

static bool is_hidden(const struct taking *taking, const char *name, unsigned char type)
{
    const struct spot *dir = &taking->parent->spot;
    autospot struct spot spot = {0};
    struct stat st;
    if (spot_child(taking->call, dir, name, &spot) < 0)
        return false;
    if (type == DT_UNKNOWN && spot_look(taking->call, &spot, taking->parent->open, &st) == 0)
        type = IFTODT(st.st_mode);
    return spot_judge(taking->call, dir, name, type == DT_DIR, &spot) == 0 &&
           spot.verdict.level == VERDICT_HIDE;
}

/*
 * An offset is often a hash of the next name, with which a session could test for a hidden one. So
 * the neighbours get the offsets that they would have without it.
 */
static void leave_out(struct taking *taking)
{
    const struct source_dir *dir = taking->parent->open;
    struct listing_item *items = (struct listing_item *)taking->listing->items.data;
    size_t count = listing_count(taking->listing);
    if (dir->position == taking->start)
        taking->start = dir->next_position;
    else if (count > 0 && items[count - 1].next_position == dir->position)
        items[count - 1].next_position = dir->next_position;
}

static int take_entry(void *context, const char *name, unsigned char type, ino_t ino)
{
    struct taking *taking = context;
    const struct buffer *covered = &taking->covered;
    for (size_t at = 0; at < covered->length; at += strlen(covered->data + at) + 1)
        if (strcmp(covered->data + at, name) == 0)
            return 0;
    if (is_hidden(taking, name, type)) {
        leave_out(taking);
        return 0;
    }
    const struct source_dir *dir = taking->parent->open;
    off_t position = dir->position == taking->start ? 0 : dir->position;
    const struct listing_item item = {position, dir->next_position, ino, 0, type};
    return add(taking->listing, item, name, strlen(name));
}

int listing_take(const struct call *call, struct listing *listing, const struct parent *parent)
{
    listing_rest(call->session, listing, true);
    struct taking taking = {call, parent, listing};
    if (parent->spot.place)
        places_list(call->session, parent->spot.place, &taking.covered);
    placeholders_list(call, &parent->spot, &taking.covered);
    int result = taking.covered.failed
                     ? -ENOMEM
                     : add_names(listing, taking.covered.data, taking.covered.length, DT_UNKNOWN);
    if (result == 0 && parent->open)
        result = parent->open->ops->dir_list(parent->open, take_entry, &taking);
    buffer_free(&taking.covered);
    if (result == 0)
        settle_order(listing);
    return result;
}

size_t listing_seek(const struct listing *listing, off_t offset)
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
