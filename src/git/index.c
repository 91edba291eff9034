#include <endian.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/cleanup.h"
#include "git/format.h"

enum {
    HEADER_SIZE = 12,
    FLAG_EXTENDED = 0x4000,
    FLAG_SKIP_WORKTREE = 0x4000, /* among the extended flags */
    WINDOW = 128 << 10,
    ENTRY_MAX = 64 << 10, /* an entry with a longer path ends the reading */
    EXTENSIONS_MAX = 64,
    SPLIT_BYTES_MAX = 64 << 20, /* of memory, for what the first part says about the shared one */
};

/* Not mapped: a session could shorten the file meanwhile, and that would be SIGBUS. */
struct window {
    int fd;
    off_t offset; /* in the file, of data[0] */
    size_t at, length;
    bool last;
    uint32_t version, remaining; /* of its entries */
    char path[ENTRY_MAX];
    size_t path_length;
    unsigned char data[WINDOW];
};

/* Returns how many bytes are at hand: at least ENTRY_MAX, unless the file ends sooner. */
static size_t fill(struct window *in)
{
    if (in->at <= in->length && (in->last || in->length - in->at >= ENTRY_MAX))
        return in->length - in->at;
    size_t kept = in->at < in->length ? in->length - in->at : 0;
    memmove(in->data, in->data + in->length - kept, kept);
    in->offset += (off_t)in->at;
    in->at = 0;
    ssize_t got =
        TEMP_FAILURE_RETRY(pread(in->fd, in->data + kept, WINDOW - kept, in->offset + (off_t)kept));
    in->length = kept + (got > 0 ? (size_t)got : 0);
    in->last = in->length < WINDOW;
    return in->length;
}

static uint32_t number_at(const unsigned char *bytes)
{
    uint32_t number;
    memcpy(&number, bytes, sizeof number);
    return be32toh(number);
}

/* In version 4 a path is: how much to drop from the one before, and what to add. */
static const unsigned char *read_compressed(struct window *in, const unsigned char *at,
                                            const unsigned char *end)
{
    size_t drop = *at & 0x7f;
    while (*at++ & 0x80) {
        if (at == end || drop > ENTRY_MAX)
            return NULL;
        drop = (drop + 1) << 7 | (*at & 0x7f);
    }
    size_t added = strnlen((const char *)at, (size_t)(end - at));
    if (at + added == end || drop > in->path_length || in->path_length - drop + added >= ENTRY_MAX)
        return NULL;
    memcpy(in->path + in->path_length - drop, at, added + 1);
    in->path_length += added - drop;
    return at + added + 1;
}

static int read_header(struct window *in, int fd)
{
    in->fd = fd;
    in->offset = 0;
    in->at = in->length = in->path_length = 0;
    in->last = false;
    if (fill(in) < HEADER_SIZE || memcmp(in->data, "DIRC", 4) != 0)
        return -EINVAL;
    in->version = number_at(in->data + 4);
    in->remaining = number_at(in->data + 8);
    in->at = HEADER_SIZE;
    return in->version < 2 || in->version > 4 ? -EINVAL : 0;
}

static bool read_entry(struct window *in, size_t hash_size, struct git_index_entry *entry)
{
    uint32_t numbers[sizeof entry->stat / sizeof(uint32_t)];
    size_t available = fill(in), fixed = sizeof numbers + hash_size + 2;
    const unsigned char *start = in->data + in->at;
    bool is_extended = available > fixed && (start[fixed - 2] << 8 & FLAG_EXTENDED);
    fixed += is_extended ? 2 : 0;
    if (available <= fixed)
        return false;
    *entry = (struct git_index_entry){
        .path = (const char *)start + fixed,
        .skips_worktree = is_extended && (start[fixed - 2] << 8 & FLAG_SKIP_WORKTREE),
        .offset = in->offset + (off_t)in->at,
    };
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        numbers[i] = number_at(start + i * sizeof *numbers);
    memcpy(&entry->stat, numbers, sizeof numbers);
    if (entry->stat.mode == 0)
        return false; /* also stops a huge sparse file */

    if (in->version == 4) {
        const unsigned char *next = read_compressed(in, start + fixed, start + available);
        if (!next)
            return false;
        entry->path = in->path;
        entry->length = in->path_length;
        in->at += (size_t)(next - start);
        return true;
    }
    entry->length = strnlen(entry->path, available - fixed);
    in->at += (fixed + entry->length + 8) & ~(size_t)7;
    return entry->length < available - fixed;
}

static void pass_on(const struct git_index_reader *reader, const struct git_index_entry *entry)
{
    if (entry->length && entry->length < PATH_MAX)
        reader->each(reader->context, entry);
}

/*
 * A position in one of git's compressed (EWAH) bitmaps. They consist of 64-bit words. A marker word
 * stands for a run of words whose bits are all equal, and says how many literal words follow it.
 */
struct bitmap {
    const unsigned char *next, *end;
    uint64_t word, run, literals;
    unsigned bits; /* that are left in `word` */
    bool runs_with_ones;
};

/* Returns where the bitmap at `at` ends. One that is cut short has no bits set. */
static const unsigned char *bitmap_open(struct bitmap *bitmap, const unsigned char *at,
                                        const unsigned char *end)
{
    *bitmap = (struct bitmap){0};
    if (end - at < 12 || number_at(at + 4) > (size_t)(end - at - 12) / 8)
        return end;
    bitmap->next = at + 8;
    bitmap->end = bitmap->next + (size_t)8 * number_at(at + 4);
    return bitmap->end + 4;
}

static bool bitmap_next(struct bitmap *bitmap)
{
    while (bitmap->bits == 0) {
        if (bitmap->run > 0) {
            bitmap->run--;
            bitmap->word = bitmap->runs_with_ones ? UINT64_MAX : 0;
            bitmap->bits = 64;
            break;
        }
        if (bitmap->next == bitmap->end)
            return false;
        bitmap->word = (uint64_t)number_at(bitmap->next) << 32 | number_at(bitmap->next + 4);
        bitmap->next += 8;
        if (bitmap->literals > 0) {
            bitmap->literals--;
            bitmap->bits = 64;
        } else {
            bitmap->runs_with_ones = bitmap->word & 1;
            bitmap->run = bitmap->word >> 1 & UINT32_MAX;
            bitmap->literals = bitmap->word >> 33;
        }
    }
    return bitmap->word >> (64 - bitmap->bits--) & 1;
}

/*
 * `link` has the hash of the shared part, a bitmap of its entries that are deleted, and one of
 * those that are replaced. `replacements` has the first part's entries without a path, in the same
 * order.
 */
static int read_shared_part(struct window *in, const struct git_index_reader *reader,
                            const unsigned char *link, size_t size,
                            const struct buffer *replacements)
{
    autoclose int fd = reader->open(reader->context, git_shared_name(link, reader->hash_size).text);
    int result = fd < 0 ? fd : read_header(in, fd);
    if (result < 0)
        return result;
    struct bitmap deleted, replaced;
    const unsigned char *end = link + size;
    bitmap_open(&replaced, bitmap_open(&deleted, link + reader->hash_size, end), end);
    for (size_t used = 0; in->remaining > 0; in->remaining--) {
        struct git_index_entry shared, entry;
        if (!read_entry(in, reader->hash_size, &shared))
            return -EINVAL;
        shared.is_shared = true;
        entry = shared;
        if (bitmap_next(&replaced)) {
            if (used == replacements->length)
                return -EINVAL;
            memcpy(&entry, replacements->data + used, sizeof entry);
            used += sizeof entry;
            entry.path = shared.path;
            entry.length = shared.length;
        }
        if (!bitmap_next(&deleted))
            pass_on(reader, &entry);
    }
    return 0;
}

/* The size of the extension that makes it a split index, or 0. */
static size_t find_link(struct window *in, struct git_index_reader *reader)
{
    static const unsigned char no_hash[GIT_HASH_MAX];
    for (int seen = 0; seen < EXTENSIONS_MAX && fill(in) >= 8 + reader->hash_size; seen++) {
        const unsigned char *start = in->data + in->at;
        size_t size = number_at(start + 4);
        if (size > SPLIT_BYTES_MAX)
            break;
        if (memcmp(start, "link", 4) == 0 && size >= reader->hash_size &&
            memcmp(start + 8, no_hash, reader->hash_size) != 0) {
            reader->link_offset = in->offset + (off_t)in->at + 8;
            return size;
        }
        in->at += 8 + size;
    }
    return 0;
}

struct git_shared_name git_shared_name(const unsigned char *hash, size_t hash_size)
{
    struct git_shared_name name = {"sharedindex."};
    for (size_t i = 0; i < hash_size; i++)
        snprintf(strchr(name.text, '\0'), 3, "%02x", hash[i]);
    return name;
}

int git_index_read(int fd, struct git_index_reader *reader)
{
    autofree struct window *in = malloc(sizeof *in);
    int result = in ? read_header(in, fd) : -ENOMEM;
    reader->link_offset = 0;
    if (result < 0)
        return result;
    autobuffer struct buffer replacements = {0};
    for (struct git_index_entry entry; in->remaining > 0; in->remaining--) {
        if (!read_entry(in, reader->hash_size, &entry) || replacements.length > SPLIT_BYTES_MAX)
            return -EINVAL;
        if (entry.length == 0)
            buffer_append(&replacements, &entry, sizeof entry);
        pass_on(reader, &entry);
    }
    size_t size = find_link(in, reader);
    if (size == 0)
        return 0;
    autofree unsigned char *link = malloc(size);
    if (!link || replacements.failed)
        return -ENOMEM;
    if (TEMP_FAILURE_RETRY(pread(fd, link, size, reader->link_offset)) != (ssize_t)size)
        return -EINVAL;
    return read_shared_part(in, reader, link, size, &replacements);
}
