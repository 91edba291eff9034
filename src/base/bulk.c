#include "base/bulk.h"

#include <stdint.h>
#include <string.h>

enum {
    LONG_STRING = 256
};

/* A long string that was left out of the text, and which of the string values it is. */
struct hole {
    size_t ordinal;
    const char *text;
    size_t length;
};

struct skeleton {
    struct buffer text, holes;
    size_t strings, filled;
};

static bool is_plain(unsigned char byte)
{
    return (byte >= ' ') & (byte < 0x7f) & (byte != '"') & (byte != '\\');
}

/* Blocks without an early exit become vector code. */
size_t bulk_plain_length(const char *text, size_t length)
{
    size_t at = 0;
    for (; length - at >= 32; at += 32) {
        unsigned char others = 0;
        for (size_t i = 0; i < 32; i++)
            others |= !is_plain((unsigned char)text[at + i]);
        if (others)
            break;
    }
    while (at < length && is_plain((unsigned char)text[at]))
        at++;
    return at;
}

static bool is_before_colon(const char *at, const char *end)
{
    while (at < end && (*at == ' ' || *at == '\t' || *at == '\r' || *at == '\n'))
        at++;
    return at < end && *at == ':';
}

/* Copies the text with its long plain values emptied. False if there are none. */
static bool hollow(struct skeleton *skeleton, const char *text, const char *end)
{
    const char *copied = text;
    for (const char *at = text; (at = memchr(at, '"', (size_t)(end - at))); at++) {
        const char *start = ++at;
        size_t plain = bulk_plain_length(start, (size_t)(end - start));
        for (at += plain; at < end && *at != '"'; at++)
            at += *at == '\\' && at + 1 < end;
        if (at == end)
            return false;
        if (is_before_colon(at + 1, end))
            continue;
        const struct hole hole = {skeleton->strings++, start, plain};
        if (plain < LONG_STRING || at != start + plain)
            continue;
        buffer_append(&skeleton->holes, &hole, sizeof hole);
        buffer_append(&skeleton->text, copied, (size_t)(start - copied));
        copied = at;
    }
    if (copied == text)
        return false;
    buffer_append(&skeleton->text, copied, (size_t)(end - copied));
    return !skeleton->text.failed && !skeleton->holes.failed;
}

/* Meets the strings in the order of the text, because an object keeps that of its members. */
static bool fill(struct skeleton *skeleton, json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!fill(skeleton, json_array_get(value, i)))
            return false;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (!fill(skeleton, json_object_iter_value(at)))
            return false;
    if (!json_is_string(value) || skeleton->filled == skeleton->holes.length)
        return true;
    struct hole hole;
    memcpy(&hole, skeleton->holes.data + skeleton->filled, sizeof hole);
    if (hole.ordinal != skeleton->strings++)
        return true;
    skeleton->filled += sizeof hole;
    return json_string_setn_nocheck(value, hole.text, hole.length) == 0;
}

json_t *bulk_load(const char *text, size_t length, size_t flags, json_error_t *problem)
{
    struct skeleton skeleton = {0};
    autojson json_t *value = NULL;
    if (length > LONG_STRING && hollow(&skeleton, text, text + length))
        value = json_loadb(skeleton.text.data, skeleton.text.length, flags | JSON_REJECT_DUPLICATES,
                           NULL);
    skeleton.strings = 0;
    bool whole = value && fill(&skeleton, value);
    buffer_free(&skeleton.text);
    buffer_free(&skeleton.holes);
    /* Only the real text gives a fault its line and column. */
    return whole ? json_incref(value) : json_loadb(text, length, flags, problem);
}

static int append(const char *data, size_t length, void *context)
{
    struct buffer *out = context;
    buffer_append(out, data, length);
    return out->failed ? -1 : 0;
}

static void dump_slowly(struct buffer *out, const json_t *value)
{
    if (json_dump_callback(value, append, out, JSON_ENCODE_ANY) < 0)
        out->failed = true;
}

static bool dump_if_plain(struct buffer *out, const char *text, size_t length)
{
    if (!text || bulk_plain_length(text, length) != length)
        return false;
    buffer_puts(out, "\"");
    buffer_append(out, text, length);
    buffer_puts(out, "\"");
    return true;
}

static void dump_members(struct buffer *out, json_t *object)
{
    const char *separator = "";
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        buffer_puts(out, separator);
        if (!dump_if_plain(out, key, strlen(key))) {
            autojson json_t *string = json_string(key);
            dump_slowly(out, string);
        }
        buffer_puts(out, ":");
        bulk_dump(out, json_object_iter_value(at));
        separator = ",";
    }
}

void bulk_dump(struct buffer *out, const json_t *value)
{
    if (json_is_object(value)) {
        buffer_puts(out, "{");
        dump_members(out, (json_t *)value);
        buffer_puts(out, "}");
    } else if (json_is_array(value)) {
        buffer_puts(out, "[");
        for (size_t i = 0; i < json_array_size(value); i++) {
            buffer_puts(out, i ? "," : "");
            bulk_dump(out, json_array_get(value, i));
        }
        buffer_puts(out, "]");
    } else if (!dump_if_plain(out, json_string_value(value), json_string_length(value))) {
        dump_slowly(out, value);
    }
}
