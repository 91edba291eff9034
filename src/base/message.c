#include "base/message.h"

#include <string.h>

static const char opening[] = ",\"data\":\"", closing[] = "\"}";

/* Whether the text stands in a JSON string as it is. Without an early exit, it is vectorized. */
static bool is_plain(const char *text, size_t length)
{
    enum {
        STEP = 64
    };
    unsigned char odd = 0;
    size_t at = 0;
    for (; at + STEP <= length; at += STEP)
        for (size_t i = 0; i < STEP; i++)
            odd |= (unsigned char)(text[at + i] - '#') > 'z' - '#';
    for (; at < length; at++)
        odd |= (unsigned char)(text[at] - '#') > 'z' - '#';
    return !odd && !memchr(text, '\\', length);
}

static int append_text(const char *text, size_t length, void *out)
{
    buffer_append(out, text, length);
    return 0;
}

static const json_t *final_data(json_t *message)
{
    void *at = json_object_iter_at(message, "data");
    if (!at || json_object_iter_next(message, at) || json_object_size(message) < 2)
        return NULL;
    const json_t *data = json_object_iter_value(at);
    bool fits = json_is_string(data) && is_plain(json_string_value(data), json_string_length(data));
    return fits ? data : NULL;
}

void message_append(struct buffer *out, const json_t *message, size_t flags)
{
    const json_t *data = final_data((json_t *)message);
    autojson json_t *head = data ? json_copy((json_t *)message) : NULL;
    json_object_del(head, "data");
    if (json_dump_callback(head ? head : message, append_text, out, JSON_COMPACT | flags) < 0)
        out->failed = true;
    if (head && !out->failed) {
        buffer_truncate(out, out->length - 1);
        buffer_puts(out, opening);
        buffer_append(out, json_string_value(data), json_string_length(data));
        buffer_puts(out, closing);
    }
    buffer_puts(out, "\n");
}

/* NULL unless the line is an object that ends with such a member. */
static json_t *parse_with_data(const char *line, size_t length)
{
    char head[256];
    const char *start =
        memmem(line, length < sizeof head ? length : sizeof head, opening, strlen(opening));
    if (!start)
        return NULL;
    const char *data = start + strlen(opening), *end = line + length - strlen(closing);
    if (end < data || memcmp(end, closing, strlen(closing)) != 0 ||
        !is_plain(data, (size_t)(end - data)))
        return NULL;
    size_t head_length = (size_t)(start - line);
    memcpy(head, line, head_length);
    head[head_length] = '}';
    autojson json_t *message = json_loadb(head, head_length + 1, JSON_ALLOW_NUL, NULL);
    if (json_object_size(message) == 0 ||
        json_object_set_new(message, "data", json_stringn_nocheck(data, (size_t)(end - data))) < 0)
        return NULL;
    return json_incref(message);
}

json_t *message_parse(const char *line, size_t length, json_error_t *problem)
{
    return parse_with_data(line, length) ?: json_loadb(line, length, JSON_ALLOW_NUL, problem);
}
