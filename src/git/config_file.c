#include "git/config_file.h"

#include <string.h>

#define BOM "\xef\xbb\xbf"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NAME_CHARACTERS LETTERS "0123456789-"

enum {
    PLAIN_LINE_MAX = 1000 /* git before 2.39.3 takes a line of 1,024 bytes for two */
};

struct config_parser {
    const char *at; /* in a text that ends with its only NUL */
    char *out;      /* where the next string goes */
    struct gitconfig_entry next;
    struct buffer entries;
    bool is_odd; /* the current line */
};

static bool take(struct config_parser *in, const char *text)
{
    bool is_there = strncmp(in->at, text, strlen(text)) == 0;
    in->at += is_there ? strlen(text) : 0;
    return is_there;
}

static bool at_line_end(const struct config_parser *in)
{
    return !*in->at || *in->at == '\n' || *in->at == '\r';
}

static bool take_line_end(struct config_parser *in)
{
    return take(in, "\n") || take(in, "\r\n");
}

static void skip_blanks(struct config_parser *in)
{
    in->at += strspn(in->at, " \t");
}

static void copy_in_lower_case(struct config_parser *in, const char *characters)
{
    for (const char *end = in->at + strspn(in->at, characters); in->at < end; in->at++)
        *in->out++ = (char)(*in->at >= 'A' && *in->at <= 'Z' ? *in->at - 'A' + 'a' : *in->at);
}

static bool read_subsection(struct config_parser *in)
{
    skip_blanks(in);
    if (!take(in, "\""))
        return false;
    *in->out++ = '.';
    while (!take(in, "\"")) {
        in->is_odd |= take(in, "\\") || *in->at == '[' || *in->at == ']';
        if (at_line_end(in))
            return false;
        *in->out++ = *in->at++;
    }
    return true;
}

static bool read_header(struct config_parser *in)
{
    const char *start = in->at++;
    char *name = in->out;
    copy_in_lower_case(in, NAME_CHARACTERS ".");
    size_t length = (size_t)(in->out - name);
    in->is_odd |= memchr(name, '.', length) || memcmp(name, start + 1, length) != 0;
    if (in->out == name || ((*in->at == ' ' || *in->at == '\t') && !read_subsection(in)) ||
        !take(in, "]"))
        return false;
    *in->out++ = '\0';
    in->next.section = strsep(&name, ".");
    in->next.subsection = name;
    in->next.header = (struct gitconfig_span){start, (size_t)(in->at - start)};
    return true;
}

static bool read_escape(struct config_parser *in)
{
    static const char letters[] = "ntb\\\"", meanings[] = "\n\t\b\\\"";
    if (take_line_end(in))
        return in->is_odd = true;
    const char *letter = *in->at ? strchr(letters, *in->at++) : NULL;
    if (letter)
        *in->out++ = meanings[letter - letters];
    return letter != NULL;
}

static bool read_value(struct config_parser *in)
{
    char *start = in->out, *end = start; /* without the blanks after it */
    bool is_quoted = false;
    while (!at_line_end(in) && (is_quoted || (*in->at != '#' && *in->at != ';'))) {
        char c = *in->at++;
        if (!is_quoted && (c == ' ' || c == '\t')) {
            if (in->out > start)
                in->out = stpcpy(in->out, c == ' ' ? " " : "\1\t");
            continue;
        }
        if (c == '"')
            is_quoted = !is_quoted;
        else if (c != '\\')
            *in->out++ = c;
        else if (!read_escape(in))
            return false;
        end = in->out;
    }
    *end = '\0';
    in->out = end + 1;
    in->next.value = start;
    return !is_quoted;
}

static bool read_entry(struct config_parser *in, const char *start)
{
    struct gitconfig_entry *entry = &in->next;
    entry->key = in->out;
    entry->value = NULL;
    copy_in_lower_case(in, NAME_CHARACTERS);
    *in->out++ = '\0';
    skip_blanks(in);
    if (!entry->section || !(at_line_end(in) || (take(in, "=") && read_value(in))))
        return false;
    entry->text =
        (struct gitconfig_span){start, (size_t)(in->at - start) + strcspn(in->at, "\r\n")};
    buffer_append(&in->entries, entry, sizeof *entry);
    entry->includes +=
        strcmp(entry->section, "include") == 0 || strcmp(entry->section, "includeif") == 0;
    return true;
}

static bool read_line(struct config_parser *in)
{
    for (unsigned parts = 0;; parts++) {
        const char *start = in->at;
        skip_blanks(in);
        if (at_line_end(in))
            return !*in->at || take_line_end(in);
        bool is_comment = *in->at == '#' || *in->at == ';';
        in->is_odd |= parts > 0 || is_comment;
        if (is_comment)
            in->at += strcspn(in->at, "\r\n");
        else if (*in->at == '[' ? !read_header(in)
                                : !strchr(LETTERS, *in->at) || !read_entry(in, start))
            return false;
    }
}

static int compare_texts(const char *a, const char *b)
{
    return a == b ? 0 : a && b ? strcmp(a, b) : a ? 1 : -1;
}

static int compare_names(const struct gitconfig_entry *a, const struct gitconfig_entry *b)
{
    return compare_texts(a->section, b->section) ?: compare_texts(a->subsection, b->subsection)
               ?: strcmp(a->key, b->key);
}

static int compare_entries(const void *left, const void *right)
{
    const struct gitconfig_entry *a = *(const struct gitconfig_entry *const *)left;
    const struct gitconfig_entry *b = *(const struct gitconfig_entry *const *)right;
    return compare_names(a, b) ?: (a > b) - (a < b);
}

static int refuse_line(const char *text, const char *at, struct error *err)
{
    unsigned line = 1;
    for (; text < at; text++)
        line += *text == '\n';
    return error_set(err, EINVAL, "line %u is not in the syntax of git's config", line);
}

static int read_lines(struct config_parser *in, struct gitconfig *config, struct error *err)
{
    const char *text = config->text.start;
    for (const char *at = text; at < text + config->text.length; at++)
        if ((unsigned char)*at < ' ' && *at != '\t' && *at != '\n' && *at != '\r')
            return refuse_line(text, at, err);
    while (*in->at) {
        struct gitconfig_span line = {in->at};
        in->is_odd = in->at == text && take(in, BOM);
        /* The limit on a header keeps the work of comparing names in proportion to the file. */
        if (!read_line(in) || in->next.header.length > PLAIN_LINE_MAX)
            return refuse_line(text, line.start, err);
        line.length = (size_t)(in->at - line.start);
        while (line.length && strchr("\r\n", line.start[line.length - 1]))
            line.length--;
        if (in->is_odd || line.length > PLAIN_LINE_MAX)
            buffer_append(&config->odd_lines, &line, sizeof line);
    }
    return 0;
}

int gitconfig_parse(const struct buffer *text, struct gitconfig *config, struct error *err)
{
    *config = (struct gitconfig){{text->data ?: "", text->length}};
    if (text->length > GITCONFIG_SIZE_MAX)
        return error_set(err, EFBIG, "it has more than %d bytes", GITCONFIG_SIZE_MAX);
    if (!(config->strings = malloc(2 * text->length + 2)))
        return error_set(err, ENOMEM, "out of memory");
    struct config_parser in = {config->text.start, config->strings};
    int result = read_lines(&in, config, err);
    config->entries = (void *)in.entries.data;
    if (result < 0)
        return result;
    size_t count = in.entries.length / sizeof *config->entries;
    config->sorted = calloc(count + 1, sizeof(void *));
    if (!config->sorted || in.entries.failed || config->odd_lines.failed)
        return error_set(err, ENOMEM, "out of memory");
    for (; config->count < count; config->count++)
        config->sorted[config->count] = &config->entries[config->count];
    qsort(config->sorted, count, sizeof(void *), compare_entries);
    return 0;
}

void gitconfig_free(struct gitconfig *config)
{
    free(config->entries);
    free(config->sorted);
    free(config->strings);
    buffer_free(&config->odd_lines);
    *config = (struct gitconfig){0};
}

/* The number of entries that sort before `name`, or with `or_equal` not after it. */
static size_t count_before(const struct gitconfig *config, const struct gitconfig_entry *name,
                           bool or_equal)
{
    size_t low = 0, high = config->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (compare_names(config->sorted[middle], name) < or_equal)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct gitconfig_values gitconfig_find(const struct gitconfig *config,
                                       const struct gitconfig_entry *name)
{
    size_t first = count_before(config, name, false), end = count_before(config, name, true);
    return end > first ? (struct gitconfig_values){config->sorted + first, end - first}
                       : (struct gitconfig_values){0};
}

const char *gitconfig_get(const struct gitconfig *config, const char *section,
                          const char *subsection, const char *key)
{
    struct gitconfig_values values =
        gitconfig_find(config, &(struct gitconfig_entry){section, key, subsection});
    return values.count ? values.items[values.count - 1]->value : NULL;
}

bool gitconfig_entry_same(const struct gitconfig_entry *a, const struct gitconfig_entry *b)
{
    return compare_names(a, b) == 0 && compare_texts(a->value, b->value) == 0 &&
           a->includes == b->includes;
}

void gitconfig_entry_put_name(struct buffer *out, const struct gitconfig_entry *entry)
{
    buffer_printf(out, "%s%s%s.%s", entry->section, entry->subsection ? "." : "",
                  entry->subsection ?: "", entry->key);
}

static struct gitconfig_change change_of(const struct gitconfig *before,
                                         const struct gitconfig *after,
                                         const struct gitconfig_entry *name)
{
    struct gitconfig_change change = {name, gitconfig_find(before, name),
                                      gitconfig_find(after, name)};
    while (change.kept < change.before.count && change.kept < change.after.count &&
           gitconfig_entry_same(change.before.items[change.kept], change.after.items[change.kept]))
        change.kept++;
    return change;
}

int gitconfig_compare(const struct gitconfig *before, const struct gitconfig *after,
                      int (*each)(void *context, const struct gitconfig_change *change),
                      void *context)
{
    int result = 0;
    for (size_t old = 0, new = 0; result == 0 && (old < before->count || new < after->count);) {
        bool is_old =
            new == after->count ||
            (old < before->count && compare_names(before->sorted[old], after->sorted[new]) < 0);
        const struct gitconfig_change change =
            change_of(before, after, is_old ? before->sorted[old] : after->sorted[new]);
        if (change.kept < change.before.count || change.kept < change.after.count)
            result = each(context, &change);
        old += change.before.count;
        new += change.after.count;
    }
    return result;
}

bool gitconfig_agree(const struct gitconfig *a, const struct gitconfig *b,
                     const struct gitconfig_entry *name)
{
    struct gitconfig_values left = gitconfig_find(a, name), right = gitconfig_find(b, name);
    bool agree = left.count == right.count;
    for (size_t i = 0; agree && i < left.count; i++)
        agree = compare_texts(left.items[i]->value, right.items[i]->value) == 0;
    return agree;
}
