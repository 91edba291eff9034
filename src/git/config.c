#include <ctype.h>
#include <string.h>

#include "git/format.h"

struct scanner {
    const char *at, *end;
};

/* The next character, with CRLF as one newline, and newlines without end after the text. */
static char take(struct scanner *in)
{
    if (in->end - in->at >= 2 && in->at[0] == '\r' && in->at[1] == '\n')
        in->at++;
    return in->at < in->end ? *in->at++ : '\n';
}

static void skip_line(struct scanner *in)
{
    while (take(in) != '\n')
        continue;
}

static void read_word(struct scanner *in, struct buffer *out)
{
    buffer_truncate(out, 0);
    buffer_puts(out, "");
    for (; in->at < in->end && (isalnum((unsigned char)*in->at) || *in->at == '-'); in->at++)
        buffer_append(out, &(char){(char)tolower((unsigned char)*in->at)}, 1);
}

/* Returns whether there is a subsection, as in [a "B"] or, in lower case, [a.b]. */
static bool read_section(struct scanner *in, struct buffer *section, struct buffer *subsection)
{
    read_word(in, section);
    buffer_truncate(subsection, 0);
    buffer_puts(subsection, "");
    bool quoted = false, has_subsection = false;
    for (char c; (c = take(in)) != '\n' && (quoted || c != ']');) {
        if (c == '"') {
            if (!quoted && has_subsection)
                buffer_puts(subsection, ".");
            quoted = !quoted;
        } else if (c == '\\') {
            buffer_append(subsection, &(char){take(in)}, 1);
        } else if (quoted) {
            buffer_append(subsection, &c, 1);
        } else if (isspace((unsigned char)c)) {
            continue;
        } else if (has_subsection) {
            buffer_append(subsection, &(char){(char)tolower((unsigned char)c)}, 1);
        }
        has_subsection = true;
    }
    return has_subsection;
}

static void read_value(struct scanner *in, struct buffer *out)
{
    buffer_truncate(out, 0);
    buffer_puts(out, "");
    size_t kept = 0; /* without trailing space */
    bool quoted = false;
    for (char c; (c = take(in)) != '\n';) {
        bool space = !quoted && isspace((unsigned char)c);
        if (!quoted && (c == '#' || c == ';')) {
            skip_line(in);
            break;
        }
        if (c == '"') {
            quoted = !quoted;
        } else if (c == '\\') {
            c = take(in);
            if (c != '\n')
                buffer_append(out, c == 'n' ? "\n" : c == 't' ? "\t" : c == 'b' ? "\b" : &c, 1);
        } else if (!space || out->length) {
            buffer_append(out, &c, 1);
        }
        kept = space ? kept : out->length;
    }
    buffer_truncate(out, kept);
}

int git_config_entries(const char *text, size_t length, git_entry_fn *each, void *context)
{
    autobuffer struct buffer section = {0}, subsection = {0}, key = {0}, value = {0};
    bool has_subsection = false;
    buffer_puts(&section, "");
    for (struct scanner in = {text, length ? text + length : text}; in.at < in.end;) {
        if (!isalpha((unsigned char)*in.at)) {
            char c = take(&in);
            if (c == '[')
                has_subsection = read_section(&in, &section, &subsection);
            else if (c == '#' || c == ';')
                skip_line(&in);
            continue;
        }
        read_word(&in, &key);
        while (in.at < in.end && (*in.at == ' ' || *in.at == '\t'))
            in.at++;
        char next = take(&in);
        if (next == '=')
            read_value(&in, &value);
        else if (next != '\n')
            continue;
        if (section.failed || subsection.failed || key.failed || value.failed)
            return -ENOMEM;
        each(context, &(struct git_entry){section.data, has_subsection ? subsection.data : NULL,
                                          key.data, next == '=' ? value.data : NULL});
    }
    return 0;
}

struct setting_reader {
    git_setting_fn *each;
    void *context;
};

static void take_entry(void *context, const struct git_entry *entry)
{
    const struct setting_reader *reader = context;
    if (entry->value)
        reader->each(reader->context, entry->section, entry->key, entry->value);
}

int git_config_each(const char *text, size_t length, git_setting_fn *each, void *context)
{
    return git_config_entries(text, length, take_entry, &(struct setting_reader){each, context});
}

static void append_quoted(struct buffer *out, const char *text)
{
    buffer_puts(out, "\"");
    for (size_t plain; *text; text += plain + (text[plain] != '\0')) {
        plain = strcspn(text, "\"\\\n");
        buffer_append(out, text, plain);
        if (text[plain])
            buffer_printf(out, "\\%c", text[plain] == '\n' ? 'n' : text[plain]);
    }
    buffer_puts(out, "\"");
}

void git_config_append(struct buffer *out, const struct git_entry *entry)
{
    buffer_printf(out, "[%s%s", entry->section, entry->subsection ? " " : "");
    if (entry->subsection)
        append_quoted(out, entry->subsection);
    buffer_printf(out, "]\n\t%s%s", entry->key, entry->value ? " = " : "");
    if (entry->value)
        append_quoted(out, entry->value);
    buffer_puts(out, "\n");
}
