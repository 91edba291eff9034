#include "draft/review/show/entry.h"

#include <stdarg.h>
#include <string.h>

#include "base/text.h"

struct entry entry_of(const struct change *change)
{
    const struct change *old = change->from           ? change->from
                               : change->guessed_from ? change->guessed_from
                                                      : change;
    if (!change->conflict)
        return (struct entry){change, &old->host, &change->result, old->path, old != change};
    return (struct entry){change, old->base.where == SIDE_LOST ? &old->host : &old->base,
                          &change->draft, old->path, old != change};
}

/* A directory that comes or goes with its content goes without saying, unless its mode or owner is
 * odd. */
bool entry_is_shown(const struct change *change)
{
    if (change->conflict || !change->acts || change->to || change->guessed_to)
        return change->conflict;
    if (!change->has_acting_child || (side_exists(&change->host) && side_exists(&change->result)))
        return true;
    return (change->result.mode & S_IWOTH) || hazard_gives_away(change);
}

char entry_status(const struct entry *entry)
{
    if (entry->is_rename)
        return 'R';
    if (!side_exists(entry->old) || !side_exists(entry->new))
        return side_exists(entry->new) ? 'A' : 'D';
    return side_same_type(entry->old, entry->new) ? 'M' : 'T';
}

const char *entry_name(struct buffer *name, const struct entry *entry, const char *between)
{
    const char *path = entry->change->path;
    buffer_truncate(name, 0);
    if (entry->is_rename) {
        output_quote(name, "", entry->old_path, false);
        buffer_puts(name, between);
    }
    bool is_dir = side_is_dir(side_exists(entry->new) ? entry->new : entry->old);
    output_quote(name, *path ? path : ".", is_dir ? "/" : "", false);
    return name->failed ? "?" : name->data;
}

void output_print_json(FILE *file, const json_t *value)
{
    if (json_dumpf(value, file, JSON_COMPACT | JSON_ENSURE_ASCII) == 0)
        fputc('\n', file);
}

void output_print(const struct output *out, const char *style, const char *format, ...)
{
    if (style && out->colour)
        fprintf(out->file, "\033[%sm", style);
    va_list args;
    va_start(args, format);
    vfprintf(out->file, format, args);
    va_end(args);
    if (style && out->colour)
        fputs("\033[m", out->file);
}

void output_quote(struct buffer *out, const char *prefix, const char *path, bool in_patch)
{
    autofree char *name = text_format("%s%s", prefix, path);
    autofree char *escaped = name ? text_escape(name) : NULL;
    if (!escaped) {
        out->failed = true;
        return;
    }
    bool harmless = strcmp(name, escaped) == 0;
    if (harmless && !strpbrk(name, in_patch ? "\"\\ " : "\"\\")) {
        buffer_puts(out, name);
        return;
    }
    buffer_puts(out, "\"");
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        if (*at == '"' || *at == '\\')
            buffer_printf(out, "\\%c", *at);
        else if (*at == '\n' || *at == '\t')
            buffer_puts(out, *at == '\n' ? "\\n" : "\\t");
        else if (*at < ' ' || (*at >= 0x7f && !harmless))
            buffer_printf(out, "\\%03o", *at);
        else
            buffer_append(out, at, 1);
    }
    buffer_puts(out, "\"");
}
