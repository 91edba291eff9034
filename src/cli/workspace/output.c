#include "cli/workspace/output.h"

#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "base/shell.h"

const char *output_text(const json_t *object, const char *key)
{
    return json_get_string(object, key) ?: "";
}

int output_width(const json_t *items, const char *key)
{
    size_t width = strlen(key);
    for (size_t i = 0; i < json_array_size(items); i++)
        width = MAX(width, strlen(output_text(json_array_get(items, i), key)));
    return (int)width;
}

struct output_time output_local_time(int64_t ms)
{
    struct output_time out = {""};
    struct tm parts;
    if (localtime_r(&(time_t){ms / 1000}, &parts))
        strftime(out.text, sizeof out.text, "%F %T", &parts);
    return out;
}

struct output_time output_utc_time(int64_t ms)
{
    struct output_time out = {""};
    struct tm parts;
    if (gmtime_r(&(time_t){ms / 1000}, &parts)) {
        size_t used = strftime(out.text, sizeof out.text, "%FT%T", &parts);
        snprintf(out.text + used, sizeof out.text - used, ".%03dZ", (int)(ms % 1000));
    }
    return out;
}

void output_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    putchar('\n');
}

void output_line(const char *format, ...)
{
    autofree char *raw = text_format_rest(format);
    autofree char *safe = raw ? text_escape(raw) : NULL;
    puts(safe ? safe : "(out of memory)");
}

/* Quoted as for a shell, so that the words can be told apart. */
static void put_word(struct buffer *out, const char *word)
{
    buffer_puts(out, " ");
    shell_quote(out, word);
}

static void put_command(struct buffer *out, const json_t *record, bool ended)
{
    if (ended)
        buffer_printf(out, " %s (%lld):", output_text(record, "reason"),
                      json_get_integer(record, "exit_code"));
    else
        buffer_printf(out, " %s:", output_text(record, "action"));
    const json_t *argv = json_object_get(record, "argv");
    for (size_t i = 0; i < json_array_size(argv); i++)
        put_word(out, json_string_value(json_array_get(argv, i)) ?: "");
}

static void put_access(struct buffer *out, const json_t *record)
{
    buffer_printf(out, " %s", output_text(record, "action"));
    if (json_object_get(record, "path"))
        put_word(out, output_text(record, "path"));
    if (json_object_get(record, "to")) {
        buffer_puts(out, " ->");
        put_word(out, output_text(record, "to"));
    }
    const char *note = output_text(record, json_object_get(record, "reason") ? "reason" : "detail");
    if (*note)
        buffer_printf(out, ": %s", note);
}

bool output_record(const json_t *record)
{
    const char *kind = output_text(record, "kind");
    autobuffer struct buffer raw = {0};
    buffer_printf(&raw, "%s %s %-7s", output_local_time(json_get_integer(record, "time_ms")).text,
                  output_text(record, "session"), kind);
    if (json_object_get(record, "argv"))
        put_command(&raw, record, strcmp(kind, "exit") == 0);
    else
        put_access(&raw, record);
    if (json_get_integer(record, "count") > 1)
        buffer_printf(&raw, " (%lld times)", json_get_integer(record, "count"));
    if (json_object_get(record, "hint"))
        buffer_printf(&raw, "; hint: %s", output_text(record, "hint"));
    autofree char *safe = raw.failed ? NULL : text_escape(raw.data);
    if (safe)
        puts(safe);
    return safe != NULL;
}
