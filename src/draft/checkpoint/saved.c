/*
 * A listing starts with a byte that says whether entries follow, or the extents of its parts, which
 * hold nothing but entries. An entry is its name and a NUL, its numbers, and its attributes.
 * Numbers take seven bits a byte, lowest first.
 */
#include "draft/checkpoint/saved.h"

#include <string.h>

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"

enum {
    HAS_ENTRIES = 'e',
    HAS_PARTS = 'p',
    WHOLE_MAX = 32 << 10,
    /* Names decide where a part ends, so that a new entry does not move the later ends. */
    PART_ENTRIES = 256,
};

#define FIELD(name) offsetof(struct saved, name)

/* In their stored order. */
static const size_t fields[] = {
    FIELD(mode),
    FIELD(uid),
    FIELD(gid),
    FIELD(flags),
    FIELD(mtime_s),
    FIELD(mtime_ns),
    FIELD(ino),
    FIELD(ctime_ns),
    FIELD(files),
    FIELD(content.pack),
    FIELD(content.offset),
    FIELD(content.length),
    FIELD(tag.key),
    FIELD(tag.serial),
    FIELD(xattrs_length),
};

enum {
    NUMBER_BYTES_MAX = 10
};

static size_t encode_number(unsigned char *out, uint64_t number)
{
    size_t length = 0;
    for (; number >= 0x80; number >>= 7)
        out[length++] = (unsigned char)(number | 0x80);
    out[length++] = (unsigned char)number;
    return length;
}

static void put_number(struct buffer *out, uint64_t number)
{
    unsigned char bytes[NUMBER_BYTES_MAX];
    buffer_append(out, bytes, encode_number(bytes, number));
}

struct reader {
    const char *at, *end;
    bool failed;
};

static uint64_t get_number(struct reader *in)
{
    uint64_t number = 0;
    for (unsigned shift = 0; in->at < in->end && shift < 64; shift += 7) {
        unsigned char byte = (unsigned char)*in->at++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    in->failed = true;
    return 0;
}

static const char *get_bytes(struct reader *in, uint64_t length)
{
    in->failed |= length > (uint64_t)(in->end - in->at);
    const char *bytes = in->at;
    in->at = in->failed ? in->end : in->at + length;
    return in->failed ? "" : bytes;
}

static const char *get_name(struct reader *in)
{
    return get_bytes(in, strnlen(in->at, (size_t)(in->end - in->at)) + 1);
}

bool saved_same_attributes(const struct saved *a, const struct saved *b)
{
    return a->mode == b->mode && a->uid == b->uid && a->gid == b->gid && a->tag.key == b->tag.key &&
           a->tag.serial == b->tag.serial && a->xattrs_length == b->xattrs_length &&
           (!a->xattrs_length || memcmp(a->xattrs, b->xattrs, a->xattrs_length) == 0);
}

bool saved_same(const struct saved *a, const struct saved *b)
{
    return saved_same_attributes(a, b) && a->mtime_s == b->mtime_s && a->mtime_ns == b->mtime_ns &&
           a->flags == b->flags && extent_equal(a->content, b->content);
}

bool saved_keeps_xattr(const char *name)
{
    return text_starts_with(name, "user.") || text_starts_with(name, "system.posix_acl_");
}

void saved_put_xattr(struct buffer *xattrs, const struct saved_xattr *xattr)
{
    buffer_append(xattrs, xattr->name, strlen(xattr->name) + 1);
    put_number(xattrs, xattr->length);
    buffer_append(xattrs, xattr->value, xattr->length);
}

bool saved_next_xattr(const struct saved *saved, size_t *at, struct saved_xattr *xattr)
{
    if (*at >= saved->xattrs_length)
        return false;
    struct reader in = {saved->xattrs + *at, saved->xattrs + saved->xattrs_length};
    xattr->name = get_name(&in);
    xattr->length = get_number(&in);
    xattr->value = get_bytes(&in, xattr->length);
    *at = (size_t)(in.at - saved->xattrs);
    return !in.failed;
}

void saved_dir_free(struct saved_dir *listing)
{
    buffer_free(&listing->bytes);
    buffer_free(&listing->parts);
    buffer_free(&listing->decoded);
    *listing = (struct saved_dir){0};
}

size_t saved_dir_parts(const struct saved_dir *listing, const struct extent **parts)
{
    *parts = (const struct extent *)listing->parts.data;
    return listing->parts.length / sizeof **parts;
}

/* Replaces the list of parts in `bytes` with their entries. */
static int read_parts(struct packs *packs, struct saved_dir *listing)
{
    autobuffer struct buffer list = listing->bytes;
    listing->bytes = (struct buffer){0};
    buffer_append(&listing->bytes, &(char){HAS_ENTRIES}, 1);
    int result = 0;
    for (struct reader in = {list.data + 1, list.data + list.length}; !result && in.at < in.end;) {
        struct extent part = {.pack = get_number(&in)};
        part.offset = get_number(&in);
        part.length = get_number(&in);
        buffer_append(&listing->parts, &part, sizeof part);
        result = in.failed ? -EIO : packs_read(packs, PACK_LISTINGS, part, &listing->bytes);
    }
    return listing->parts.failed || listing->bytes.failed ? -ENOMEM : result;
}

static int decode(struct saved_dir *listing)
{
    const char *previous = "";
    struct reader in = {listing->bytes.data + 1, listing->bytes.data + listing->bytes.length};
    while (in.at < in.end) {
        struct saved saved = {get_name(&in)};
        for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
            *(uint64_t *)((char *)&saved + fields[i]) = get_number(&in);
        saved.xattrs = get_bytes(&in, saved.xattrs_length);
        if (in.failed || strcmp(previous, saved.name) >= 0 || strchr(saved.name, '/') ||
            path_is_dot(saved.name))
            return -EIO;
        previous = saved.name;
        buffer_append(&listing->decoded, &saved, sizeof saved);
    }
    listing->items = (const struct saved *)listing->decoded.data;
    listing->count = listing->decoded.length / sizeof(struct saved);
    return listing->decoded.failed ? -ENOMEM : 0;
}

int saved_dir_read(struct packs *packs, const struct saved *dir, struct saved_dir *listing)
{
    if (!saved_is_dir(dir) || !dir->content.length)
        return 0;
    listing->extent = dir->content;
    int result = packs_read(packs, PACK_LISTINGS, dir->content, &listing->bytes);
    if (result == 0 && listing->bytes.length && *listing->bytes.data == HAS_PARTS)
        result = read_parts(packs, listing);
    if (result < 0)
        return result;
    return listing->bytes.length && *listing->bytes.data == HAS_ENTRIES ? decode(listing) : -EIO;
}

static int compare_name(const void *name, const void *saved)
{
    return strcmp(name, ((const struct saved *)saved)->name);
}

const struct saved *saved_dir_find(const struct saved_dir *listing, const char *name)
{
    return listing->count
               ? bsearch(name, listing->items, listing->count, sizeof(struct saved), compare_name)
               : NULL;
}

void dir_writer_free(struct dir_writer *writer)
{
    buffer_free(&writer->bytes);
    buffer_free(&writer->ends);
}

void dir_writer_add(struct dir_writer *writer, const struct saved *saved)
{
    struct buffer *out = &writer->bytes;
    if (!out->length)
        buffer_append(out, &(char){HAS_ENTRIES}, 1);
    unsigned char numbers[ARRAY_SIZE(fields) * NUMBER_BYTES_MAX];
    size_t length = 0, name_length = strlen(saved->name);
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        length +=
            encode_number(numbers + length, *(const uint64_t *)((const char *)saved + fields[i]));
    buffer_append(out, saved->name, name_length + 1);
    buffer_append(out, numbers, length);
    if (saved->xattrs_length)
        buffer_append(out, saved->xattrs, saved->xattrs_length);
    if (hash_stable(saved->name, name_length) % PART_ENTRIES == 0)
        buffer_append(&writer->ends, &out->length, sizeof out->length);
    writer->files += saved->files;
    writer->flags |= saved->flags;
}

static int write_part(struct packs *packs, const struct buffer *entries,
                      const struct saved_dir *old, struct extent *extent)
{
    const struct extent *parts;
    size_t count = saved_dir_parts(old, &parts), at = 1;
    for (size_t i = 0; i < count; at += parts[i++].length) {
        *extent = parts[i];
        if (extent->length == entries->length &&
            memcmp(old->bytes.data + at, entries->data, entries->length) == 0)
            return 0;
    }
    return packs_write(packs, PACK_LISTINGS, entries, extent);
}

static int write_parts(struct packs *packs, const struct dir_writer *writer,
                       const struct saved_dir *old, struct extent *extent)
{
    autobuffer struct buffer list = {0};
    buffer_append(&list, &(char){HAS_PARTS}, 1);
    const size_t *ends = (const size_t *)writer->ends.data;
    size_t count = writer->ends.length / sizeof *ends;
    for (size_t i = 0, at = 1; at < writer->bytes.length; i++) {
        size_t end = i < count ? ends[i] : writer->bytes.length;
        struct extent part;
        int result =
            write_part(packs, &(struct buffer){writer->bytes.data + at, end - at}, old, &part);
        if (result < 0)
            return result;
        put_number(&list, part.pack);
        put_number(&list, part.offset);
        put_number(&list, part.length);
        at = end;
    }
    return packs_write(packs, PACK_LISTINGS, &list, extent);
}

int dir_writer_finish(struct packs *packs, const struct dir_writer *writer,
                      const struct saved_dir *old, struct saved *dir)
{
    const struct buffer *bytes = &writer->bytes;
    if (bytes->failed || writer->ends.failed)
        return -ENOMEM;
    dir->files = writer->files;
    dir->flags |= writer->flags;
    dir->content = old->extent;
    if (bytes->length && bytes->length == old->bytes.length &&
        memcmp(bytes->data, old->bytes.data, bytes->length) == 0)
        return 0;
    return bytes->length > WHOLE_MAX ? write_parts(packs, writer, old, &dir->content)
                                     : packs_write(packs, PACK_LISTINGS, bytes, &dir->content);
}

int saved_dir_each_pair(const struct saved_dir *before, const struct saved_dir *after,
                        saved_pair_fn *each, void *context)
{
    int result = 0;
    for (size_t i = 0, j = 0; result == 0 && (i < before->count || j < after->count);) {
        int order = i == before->count  ? 1
                    : j == after->count ? -1
                                        : strcmp(before->items[i].name, after->items[j].name);
        result = each(context, order <= 0 ? &before->items[i] : NULL,
                      order >= 0 ? &after->items[j] : NULL);
        i += order <= 0;
        j += order >= 0;
    }
    return result;
}

int saved_each_pair(struct packs *packs, const struct saved *old, const struct saved *new,
                    saved_pair_fn *each, void *context)
{
    SAVED_DIR(before);
    SAVED_DIR(after);
    return saved_dir_read(packs, old, &before) ?: saved_dir_read(packs, new, &after)
               ?: saved_dir_each_pair(&before, &after, each, context);
}
