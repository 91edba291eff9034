#include "cli/workspace/record.h"

#include <string.h>

#include "base/shell.h"
#include "cli/workspace/output.h"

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
                      output_number(record, "exit_code"));
    else
        buffer_printf(out, " %s:", output_text(record, "action"));
    const json_t *argv = json_object_get(record, "argv");
    for (size_t i = 0; i < json_array_size(argv); i++) {
        const char *word = json_string_value(json_array_get(argv, i));
        put_word(out, word ? word : "");
    }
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

void record_format(const json_t *record, struct buffer *line)
{
    const char *kind = output_text(record, "kind");
    autobuffer struct buffer raw = {0};
    buffer_printf(&raw, "%s %s %-7s", output_local_time(output_number(record, "time_ms")).text,
                  output_text(record, "session"), kind);
    if (json_object_get(record, "argv"))
        put_command(&raw, record, strcmp(kind, "exit") == 0);
    else
        put_access(&raw, record);
    if (output_number(record, "count") > 1)
        buffer_printf(&raw, " (%lld times)", output_number(record, "count"));
    autofree char *safe = raw.failed ? NULL : text_escape(raw.data);
    line->failed |= !safe;
    buffer_printf(line, "%s\n", safe ? safe : "");
}
