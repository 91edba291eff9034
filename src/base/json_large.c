#include "base/json_large.h"

#include <string.h>

enum {
    LONG_STRING = 256
};

/* A long string that was left out of the text, and which of the string values it is. */
struct long_string {
    size_t ordinal;
    const char *text;
    size_t length;
};

/* The text that jansson parses, and what has to be put back into the result. */
struct shortened_json {
    struct buffer text, removed; /* the second holds struct long_string */
    size_t strings, restored;
};

static bool is_plain(unsigned char byte)
{
    return (byte >= ' ') & (byte < 0x7f) & (byte != '"') & (byte != '\\');
}

/* The inner loop has no early exit, so that the compiler can vectorize it. */
size_t json_large_plain_length(const char *text, size_t length)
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
static bool remove_long_strings(struct shortened_json *shortened, const char *text, const char *end)
{
    const char *copied = text;
    for (const char *at = text; (at = memchr(at, '"', (size_t)(end - at))); at++) {
        const char *start = ++at;
        size_t plain = json_large_plain_length(start, (size_t)(end - start));
        for (at += plain; at < end && *at != '"'; at++)
            at += *at == '\\' && at + 1 < end;
        if (at == end)
            return false;
        if (is_before_colon(at + 1, end))
            continue;
        const struct long_string string = {shortened->strings++, start, plain};
        if (plain < LONG_STRING || at != start + plain)
            continue;
        buffer_append(&shortened->removed, &string, sizeof string);
        buffer_append(&shortened->text, copied, (size_t)(start - copied));
        copied = at;
    }
    if (copied == text)
        return false;
    buffer_append(&shortened->text, copied, (size_t)(end - copied));
    return !shortened->text.failed && !shortened->removed.failed;
}

/* This visits the strings in the order of the text, because jansson keeps members in order. */
static bool restore_long_strings(struct shortened_json *shortened, json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!restore_long_strings(shortened, json_array_get(value, i)))
            return false;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (!restore_long_strings(shortened, json_object_iter_value(at)))
            return false;
    if (!json_is_string(value) || shortened->restored == shortened->removed.length)
        return true;
    struct long_string string;
    memcpy(&string, shortened->removed.data + shortened->restored, sizeof string);
    if (string.ordinal != shortened->strings++)
        return true;
    shortened->restored += sizeof string;
    return json_string_setn_nocheck(value, string.text, string.length) == 0;
}

json_t *json_large_load(const char *text, size_t length, size_t flags, json_error_t *problem)
{
    struct shortened_json shortened = {0};
    autojson json_t *value = NULL;
    if (length > LONG_STRING && remove_long_strings(&shortened, text, text + length))
        value = json_loadb(shortened.text.data, shortened.text.length,
                           flags | JSON_REJECT_DUPLICATES, NULL);
    shortened.strings = 0;
    bool whole = value && restore_long_strings(&shortened, value);
    buffer_free(&shortened.text);
    buffer_free(&shortened.removed);
    /* After a failure the original text is parsed, so that the error has the right position. */
    return whole ? json_incref(value) : json_loadb(text, length, flags, problem);
}

static int append(const char *data, size_t length, void *context)
{
    struct buffer *out = context;
    buffer_append(out, data, length);
    return out->failed ? -1 : 0;
}

static void dump_with_jansson(struct buffer *out, const json_t *value)
{
    if (json_dump_callback(value, append, out, JSON_ENCODE_ANY) < 0)
        out->failed = true;
}

static bool dump_if_plain(struct buffer *out, const char *text, size_t length)
{
    if (!text || json_large_plain_length(text, length) != length)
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
            dump_with_jansson(out, string);
        }
        buffer_puts(out, ":");
        json_large_dump(out, json_object_iter_value(at));
        separator = ",";
    }
}

void json_large_dump(struct buffer *out, const json_t *value)
{
    if (json_is_object(value)) {
        buffer_puts(out, "{");
        dump_members(out, (json_t *)value);
        buffer_puts(out, "}");
    } else if (json_is_array(value)) {
        buffer_puts(out, "[");
        for (size_t i = 0; i < json_array_size(value); i++) {
            buffer_puts(out, i ? "," : "");
            json_large_dump(out, json_array_get(value, i));
        }
        buffer_puts(out, "]");
    } else if (!dump_if_plain(out, json_string_value(value), json_string_length(value))) {
        dump_with_jansson(out, value);
    }
}
