#include "mcp/limit.h"

#include <string.h>
#include <sys/param.h>

#define REPLACEMENT "\xef\xbf\xbd"

enum {
    GAP_NOTE_SIZE = 48,
    CHARACTER_MAX = 4,
};

/* One step through a text. The two numbers differ where the character has to be replaced. */
struct character {
    size_t length, size;
};

static struct character character_at(const char *data, size_t length)
{
    uint32_t point;
    size_t valid = text_decode_utf8(data, length, &point);
    return valid && point ? (struct character){valid, valid}
                          : (struct character){1, strlen(REPLACEMENT)};
}

size_t mcp_text_size(const char *data, size_t length)
{
    size_t size = 0;
    for (size_t at = 0; at < length;) {
        struct character next = character_at(data + at, length - at);
        at += next.length;
        size += next.size;
    }
    return size;
}

size_t mcp_fit_head(const char *data, size_t length, size_t room)
{
    size_t at = 0;
    while (at < length) {
        struct character next = character_at(data + at, length - at);
        if (next.size > room)
            break;
        at += next.length;
        room -= next.size;
    }
    return at;
}

size_t mcp_fit_tail(const char *data, size_t length, size_t room)
{
    /* The pieces of a character that this start splits are too large to stay. */
    size_t at = length - MIN(length, room);
    for (size_t size = mcp_text_size(data + at, length - at); size > room;) {
        struct character next = character_at(data + at, length - at);
        at += next.length;
        size -= next.size;
    }
    for (int i = 1; i < CHARACTER_MAX && at > 0 && at < length && (data[at] & 0xc0) == 0x80; i++)
        at++;
    return length - at;
}

void mcp_append_ends(struct buffer *out, struct mcp_excerpt text, size_t room)
{
    if (!text.data)
        text.data = "";
    if (!text.omitted && mcp_fit_head(text.data, text.length, room) == text.length) {
        buffer_append(out, text.data, text.length);
        return;
    }
    room -= MIN(room, GAP_NOTE_SIZE);
    size_t head = mcp_fit_head(text.data, text.omitted ? text.gap : text.length, room / 2);
    size_t from = text.omitted ? text.gap : head;
    size_t tail = mcp_fit_tail(text.data + from, text.length - from, room / 2);
    buffer_append(out, text.data, head);
    buffer_printf(out, "\n[%zu bytes left out]\n", text.length - head - tail + text.omitted);
    buffer_append(out, text.data + text.length - tail, tail);
}

json_t *mcp_result_text(const char *data, size_t length)
{
    autobuffer struct buffer cut = {0}, valid = {0};
    mcp_append_ends(&cut, (struct mcp_excerpt){data, length}, MCP_TEXT_LIMIT);
    for (size_t at = 0; at < cut.length;) {
        struct character next = character_at(cut.data + at, cut.length - at);
        buffer_append(&valid, next.size == next.length ? cut.data + at : REPLACEMENT, next.size);
        at += next.length;
    }
    return cut.failed || valid.failed ? NULL : json_string(valid.data ?: "");
}

bool mcp_page_add(struct mcp_page *page, const char *data, size_t length)
{
    for (const char *at = data, *stop = data + length; at < stop;) {
        size_t line = page->lines_passed + 1;
        /* With a few bytes to spare, the cut never meets a character that is incomplete. */
        page->has_more =
            line >= page->offset + page->limit || page->out->length > MCP_TEXT_ROOM + CHARACTER_MAX;
        if (page->has_more)
            return false;
        const char *newline = memchr(at, '\n', (size_t)(stop - at));
        size_t size = (size_t)((newline ? newline + 1 : stop) - at), skipped = 0;
        if (line == page->offset) {
            skipped = MIN(size, page->column - 1 - page->bytes_passed);
            page->bytes_passed += skipped;
            page->misses_column = skipped == size;
            if (page->misses_column && newline)
                return false;
        }
        if (line >= page->offset)
            buffer_append(page->out, at + skipped, MIN(size - skipped, 2 * (size_t)MCP_TEXT_ROOM));
        page->lines_passed += newline != NULL;
        at += size;
    }
    return true;
}

int mcp_page_end(struct mcp_page *page, const char *name, struct error *err)
{
    struct buffer *out = page->out;
    if (page->misses_column)
        return error_set(err, EINVAL, "line %zu of %s ends before column %zu", page->offset, name,
                         page->column);
    if (out->length == 0 && page->offset > 1)
        return error_set(err, EINVAL, "%s ends before line %zu", name, page->offset);
    size_t fit = mcp_fit_head(out->data, out->length, MCP_TEXT_ROOM);
    if (out->length == 0 || (fit == out->length && !page->has_more))
        return 0;
    size_t lines = 0, whole = 0;
    for (const char *newline; (newline = memchr(out->data + whole, '\n', fit - whole)); lines++)
        whole = (size_t)(newline - out->data) + 1;
    buffer_truncate(out, lines ? whole : fit);
    if (lines)
        buffer_printf(out, "\n[more follows: read on with offset %zu]", page->offset + lines);
    else
        buffer_printf(out,
                      "\n[the line is longer: read on with offset %zu and column %zu, or skip it "
                      "with offset %zu]",
                      page->offset, page->column + fit, page->offset + 1);
    return 0;
}
