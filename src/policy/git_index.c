#include <endian.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "policy/git_format.h"

enum {
    HEADER_SIZE = 12,
    MODE_OFFSET = 24,
    STAT_SIZE = 40,
    FLAG_EXTENDED = 0x4000,
    WINDOW = 128 << 10,
    ENTRY_MAX = 64 << 10, /* an entry with a longer path ends the reading */
    EXTENSIONS_MAX = 64,
};

/* Not mapped: a session could shorten the file meanwhile, and that would be SIGBUS. */
struct window {
    int fd;
    off_t offset; /* in the file, of data[0] */
    size_t at, length;
    bool last;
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

static bool read_entry(struct window *in, uint32_t version, const struct git_index_reader *reader)
{
    size_t available = fill(in), fixed = STAT_SIZE + reader->hash_size + 2;
    const unsigned char *start = in->data + in->at;
    if (available > fixed && (start[fixed - 2] << 8 & FLAG_EXTENDED))
        fixed += 2;
    mode_t mode = available > fixed ? number_at(start + MODE_OFFSET) : 0;
    if (mode == 0)
        return false; /* also stops a huge sparse file */

    const char *path = (const char *)start + fixed;
    size_t length;
    if (version == 4) {
        const unsigned char *next = read_compressed(in, start + fixed, start + available);
        if (!next)
            return false;
        path = in->path;
        length = in->path_length;
        in->at += (size_t)(next - start);
    } else {
        length = strnlen(path, available - fixed);
        if (length == available - fixed)
            return false;
        in->at += (fixed + length + 8) & ~(size_t)7;
    }
    if (length && length < PATH_MAX)
        reader->each(reader->context, path, length, mode);
    return true;
}

static void find_shared_part(struct window *in, struct git_index_reader *reader)
{
    for (int seen = 0; seen < EXTENSIONS_MAX && fill(in) >= 8 + reader->hash_size; seen++) {
        const unsigned char *start = in->data + in->at;
        if (memcmp(start, "link", 4) == 0) {
            for (size_t i = 0; i < reader->hash_size; i++)
                snprintf(reader->shared + 2 * i, 3, "%02x", start[8 + i]);
            return;
        }
        in->at += 8 + (size_t)number_at(start + 4);
    }
}

int git_index_read(int fd, struct git_index_reader *reader)
{
    autofree struct window *in = malloc(sizeof *in);
    if (!in)
        return -ENOMEM;
    in->fd = fd;
    in->offset = 0;
    in->at = in->length = in->path_length = 0;
    in->last = false;
    *reader->shared = '\0';
    if (fill(in) < HEADER_SIZE || memcmp(in->data, "DIRC", 4) != 0)
        return -EINVAL;
    uint32_t version = number_at(in->data + 4), count = number_at(in->data + 8);
    if (version < 2 || version > 4)
        return -EINVAL;
    in->at = HEADER_SIZE;
    while (count--)
        if (!read_entry(in, version, reader))
            return -EINVAL;
    find_shared_part(in, reader);
    return 0;
}
