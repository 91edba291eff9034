#include "base/text.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "base/buffer.h"

char *text_vformat(const char *format, va_list args)
{
    char *text;
    return vasprintf(&text, format, args) < 0 ? NULL : text;
}

char *text_format(const char *format, ...)
{
    return text_format_rest(format);
}

size_t text_decode_utf8(const char *text, size_t length, uint32_t *point)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (length == 0)
        return 0;
    *point = bytes[0];
    if (*point < 0x80)
        return 1;
    size_t size = *point >= 0xf0 ? 4 : *point >= 0xe0 ? 3 : 2;
    if (*point < 0xc0 || *point > 0xf4 || size > length)
        return 0;
    *point &= 0xffU >> (size + 1);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *point = *point << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = *point >= 0xd800 && *point <= 0xdfff;
    return *point < least[size] || *point > 0x10ffff || surrogate ? 0 : size;
}

bool text_is_utf8(const char *text, size_t length)
{
    uint32_t point;
    for (size_t at = 0, size; at < length; at += size) {
        size = text_decode_utf8(text + at, length - at, &point);
        if (size == 0)
            return false;
    }
    return true;
}

static bool is_harmless(uint32_t point)
{
    bool control = point < 0x20 || (point >= 0x7f && point <= 0x9f);
    bool reorders = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    return !control && !reorders;
}

char *text_escape(const char *text)
{
    struct buffer out = {0};
    size_t length = strlen(text);
    for (size_t at = 0; at < length;) {
        uint32_t point;
        size_t size = text_decode_utf8(text + at, length - at, &point);
        if (size && is_harmless(point)) {
            buffer_append(&out, text + at, size);
            at += size;
        } else if (text[at] == '\n' || text[at] == '\t') {
            buffer_puts(&out, text[at++] == '\n' ? "\\n" : "\\t");
        } else {
            buffer_printf(&out, "\\x%02x", (unsigned char)text[at++]);
        }
    }
    return buffer_steal(&out);
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

bool text_has_word(const char *list, const char *word)
{
    for (size_t length; *(list += strspn(list, ", \n")); list += length) {
        length = strcspn(list, ", \n");
        if (length == strlen(word) && strncmp(list, word, length) == 0)
            return true;
    }
    return false;
}

bool text_is_name(const char *name)
{
    size_t length =
        strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-");
    return length > 0 && length <= NAME_LIMIT && !name[length] && *name != '.' && *name != '-';
}

struct quantity_unit {
    const char *names; /* each between spaces; two spaces in a row allow a bare number */
    uint64_t factor;
};

/* Reads one number and its unit, adds it to *total and moves *text past it. */
static int add_quantity(const char **text, const struct quantity_unit *units, uint64_t *total)
{
    const char *at = *text;
    if (!isdigit((unsigned char)*at))
        return -EINVAL;
    long double number = 0, scale = 1;
    for (; isdigit((unsigned char)*at); at++)
        number = number * 10 + (*at - '0');
    if (*at == '.' && isdigit((unsigned char)at[1]))
        for (at++; isdigit((unsigned char)*at); at++, scale *= 10)
            number = number * 10 + (*at - '0');
    at += *at == ' ';

    int letters = 0;
    while (letters < 10 && isalpha((unsigned char)at[letters]))
        letters++;
    char word[16];
    snprintf(word, sizeof word, " %.*s ", letters, at);
    for (; units->names; units++) {
        if (!strcasestr(units->names, word))
            continue;
        long double sum = number * units->factor / scale + *total;
        if (!(sum < (long double)(INT64_MAX / 2)))
            return -ERANGE;
        *total = (uint64_t)(sum + 0.5L);
        *text = at + letters;
        return letters;
    }
    return -EINVAL;
}

int text_parse_size(const char *text, uint64_t *bytes)
{
    static const struct quantity_unit units[] = {
        {"  b ", 1},
        {" k kb ki kib ", 1ULL << 10},
        {" m mb mi mib ", 1ULL << 20},
        {" g gb gi gib ", 1ULL << 30},
        {" t tb ti tib ", 1ULL << 40},
        {NULL, 0},
    };
    *bytes = 0;
    int result = add_quantity(&text, units, bytes);
    return result < 0 ? result : *text ? -EINVAL : 0;
}

int text_parse_duration(const char *text, uint64_t *milliseconds)
{
    static const struct quantity_unit units[] = {
        {" ms ", 1},
        {"  s sec second seconds ", 1000},
        {" m min minute minutes ", 60000},
        {" h hour hours ", 3600000},
        {" d day days ", 86400000},
        {NULL, 0},
    };
    *milliseconds = 0;
    for (bool first = true; first || *text; first = false) {
        int letters = add_quantity(&text, units, milliseconds);
        if (letters < 0)
            return letters;
        if (letters == 0 && (!first || *text))
            return -EINVAL;
    }
    return 0;
}

size_t text_distance(const char *a, const char *b)
{
    enum {
        LONGEST = 64
    };
    size_t rows = strnlen(a, LONGEST), columns = strnlen(b, LONGEST), costs[LONGEST + 1];
    for (size_t j = 0; j <= columns; j++)
        costs[j] = j;
    for (size_t i = 1; i <= rows; i++) {
        size_t diagonal = costs[0]++;
        for (size_t j = 1; j <= columns; j++) {
            size_t replace = diagonal + (strncasecmp(&a[i - 1], &b[j - 1], 1) != 0);
            diagonal = costs[j];
            costs[j] = MIN(replace, MIN(costs[j], costs[j - 1]) + 1);
        }
    }
    return costs[columns];
}
