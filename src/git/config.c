#include <ctype.h>

#include "base/buffer.h"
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

static void read_section(struct scanner *in, struct buffer *section)
{
    read_word(in, section);
    bool quoted = false;
    for (char c; (c = take(in)) != '\n' && (quoted || c != ']');) {
        if (c == '\\')
            take(in);
        quoted ^= c == '"';
    }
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

int git_config_each(const char *text, size_t length, git_setting_fn *each, void *context)
{
    autobuffer struct buffer section = {0}, key = {0}, value = {0};
    buffer_puts(&section, "");
    for (struct scanner in = {text, length ? text + length : text}; in.at < in.end;) {
        if (!isalpha((unsigned char)*in.at)) {
            char c = take(&in);
            if (c == '[')
                read_section(&in, &section);
            else if (c == '#' || c == ';')
                skip_line(&in);
            continue;
        }
        read_word(&in, &key);
        while (in.at < in.end && (*in.at == ' ' || *in.at == '\t'))
            in.at++;
        if (take(&in) != '=')
            continue;
        read_value(&in, &value);
        if (section.failed || key.failed || value.failed)
            return -ENOMEM;
        each(context, section.data, key.data, value.data);
    }
    return 0;
}
