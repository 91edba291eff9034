#include "policy/parse/pattern.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

static const struct named_class {
    const char *name;
    int (*has)(int);
} classes[] = {
    {"[:alnum:]", isalnum}, {"[:alpha:]", isalpha}, {"[:blank:]", isblank},
    {"[:cntrl:]", iscntrl}, {"[:digit:]", isdigit}, {"[:graph:]", isgraph},
    {"[:lower:]", islower}, {"[:print:]", isprint}, {"[:punct:]", ispunct},
    {"[:space:]", isspace}, {"[:upper:]", isupper}, {"[:xdigit:]", isxdigit},
};

/* One member of a set: a class, or a range. */
struct set_member {
    const struct named_class *class;
    uint32_t low, high;
};

static bool read_character(const char **at, uint32_t *character)
{
    *at += **at == '\\';
    if (!**at)
        return false;
    *character = character_next(at);
    return true;
}

static bool read_member(const char **at, struct set_member *member)
{
    *member = (struct set_member){0};
    size_t length = (*at)[0] == '[' && (*at)[1] == ':' ? strcspn(*at, "]") : 0;
    if (length > 2 && (*at)[length] && (*at)[length - 1] == ':') {
        for (size_t i = 0; i < ARRAY_SIZE(classes); i++)
            if (strncmp(*at, classes[i].name, length + 1) == 0)
                member->class = &classes[i];
        *at += length + 1;
        return member->class != NULL;
    }
    if (!read_character(at, &member->low))
        return false;
    member->high = member->low;
    if ((*at)[0] != '-' || !(*at)[1] || (*at)[1] == ']')
        return true;
    ++*at;
    return read_character(at, &member->high);
}

static bool member_has(const struct set_member *member, uint32_t character)
{
    if (member->class)
        return character < 0x80 && member->class->has((int)character);
    return character == member->low || (character > member->low && character <= member->high);
}

/* Returns what follows the set, or NULL if it is malformed. */
static const char *read_set(const char *at, uint32_t character, bool *has)
{
    bool inverted = at[1] == '!' || at[1] == '^';
    at += 1 + inverted;
    *has = false;
    do {
        struct set_member member;
        if (!read_member(&at, &member))
            return NULL;
        *has |= member_has(&member, character);
    } while (*at != ']');
    *has = *has != inverted;
    return at + 1;
}

bool pattern_set_has(const char *set, const uint32_t *spellings, size_t count)
{
    /* Each spelling by itself: "[!a]" takes "A", which is the same file as "a" when case folds. */
    bool has = false;
    for (size_t i = 0; i < count && !has; i++)
        read_set(set, spellings[i], &has);
    return has;
}

static bool is_escaped(const char *start, const char *at)
{
    bool escaped = false;
    for (; at > start && at[-1] == '\\'; at--)
        escaped = !escaped;
    return escaped;
}

void pattern_open(struct pattern_reader *reader, const char *pattern)
{
    *reader = (struct pattern_reader){.negated = *pattern == '!', .starts_name = true};
    const char *at = pattern + reader->negated, *end = at + strlen(at);
    while (end > at && end[-1] == ' ' && !is_escaped(at, end - 1))
        end--;
    reader->anchored = at < end && *at == '/';
    at += reader->anchored;
    reader->dir_only = at < end && end[-1] == '/';
    reader->at = at;
    reader->end = end - reader->dir_only;
}

static uint32_t bad(struct pattern_reader *reader, const char *problem)
{
    reader->problem = problem;
    return TOKEN_BAD;
}

static uint32_t read_stars(struct pattern_reader *reader, bool starts_name)
{
    size_t stars = strspn(reader->at, "*");
    reader->at += stars;
    bool last = reader->at == reader->end;
    if (stars < 2 || !starts_name || (!last && *reader->at != '/'))
        return TOKEN_STAR;
    reader->owes_star = last;
    reader->starts_name = !last;
    reader->at += !last;
    return TOKEN_DIRECTORIES;
}

uint32_t pattern_next(struct pattern_reader *reader)
{
    bool starts_name = reader->starts_name, has;
    reader->starts_name = false;
    if (reader->owes_star) {
        reader->owes_star = false;
        return TOKEN_STAR;
    }
    if (starts_name) {
        size_t dots = strspn(reader->at, ".");
        if (dots <= 2 && (reader->at + dots == reader->end || reader->at[dots] == '/'))
            return bad(reader, dots ? "no path holds . or ..; start with / for a workspace path"
                                    : "it has an empty name in it");
    }
    if (reader->at == reader->end)
        return TOKEN_END;

    switch (*reader->at) {
    case '*':
        return read_stars(reader, starts_name);
    case '?':
        reader->at++;
        return TOKEN_ANY;
    case '[':
        reader->set = reader->at;
        reader->at = read_set(reader->at, 0, &has);
        return reader->at ? TOKEN_SET
                          : bad(reader, "a [ has no ], or an unknown [:class:]; \\[ is a bracket");
    case '\\':
        if (++reader->at == reader->end)
            return bad(reader, "it ends in a backslash");
        break;
    default:
        break;
    }
    reader->starts_name = *reader->at == '/';
    return character_next(&reader->at);
}

const char *pattern_problem(const char *pattern)
{
    if (strlen(pattern) >= PATH_MAX)
        return "it is longer than any path";
    struct pattern_reader reader;
    pattern_open(&reader, pattern);
    while (pattern_next(&reader) < TOKEN_END)
        continue;
    return reader.problem;
}

void pattern_quote(struct buffer *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("\\*?[!", *text) || (*text == ' ' && !text[1]))
            buffer_puts(out, "\\");
        buffer_append(out, text, 1);
    }
}

const char *pattern_literal_start(const char *pattern, struct buffer *path)
{
    struct pattern_reader reader;
    pattern_open(&reader, pattern);
    const char *rest = pattern + reader.negated;
    size_t kept = path->length;
    buffer_puts(path, "/");
    for (;;) {
        const char *start = reader.at;
        uint32_t token = pattern_next(&reader);
        if (token == TOKEN_END)
            return reader.dir_only ? "/" : "";
        if (token >= CHARACTER_END)
            break;
        if (token == '/') {
            kept = path->length;
            rest = reader.at - 1;
        }
        start += *start == '\\';
        buffer_append(path, start, (size_t)(reader.at - start));
    }
    buffer_truncate(path, kept);
    return rest;
}
