#include "ipc/denial.h"

#include <string.h>

#include "base/buffer.h"

static const char *text_of(const json_t *denial, const char *key)
{
    return json_get_string(denial, key) ?: "";
}

static void describe(const json_t *denial, struct buffer *out)
{
    const char *dir = json_get_string(denial, "directory");
    buffer_printf(out, "%s %s", text_of(denial, "action"), text_of(denial, "path"));
    if (dir)
        buffer_printf(out, " and others%s%s (%lld times)", *dir ? " in " : "", dir,
                      json_get_integer(denial, "count"));
    buffer_printf(out, ": %s", text_of(denial, "reason"));
}

/* The first of `denials` that has the hint of the one at `index`. */
static size_t first_with_hint(const json_t *denials, size_t index)
{
    const json_t *hint = json_object_get(json_array_get(denials, index), "hint");
    for (size_t i = 0; hint && i < index; i++)
        if (json_equal(hint, json_object_get(json_array_get(denials, i), "hint")))
            return i;
    return index;
}

json_int_t denial_print_all(const json_t *report, void (*print)(void *context, const char *line),
                            void *context)
{
    const json_t *summary = json_object_get(report, "denial_summary");
    const json_t *denials = json_object_get(summary ?: report, "denials");
    for (size_t first = 0; first < json_array_size(denials); first++) {
        if (first_with_hint(denials, first) != first)
            continue;
        for (size_t i = first; i < json_array_size(denials); i++) {
            autobuffer struct buffer line = {0};
            if (first_with_hint(denials, i) == first)
                describe(json_array_get(denials, i), &line);
            if (line.length)
                print(context, line.data);
        }
        const char *hint = json_get_string(json_array_get(denials, first), "hint");
        autofree char *line = hint ? text_format("hint: %s", hint) : NULL;
        if (line)
            print(context, line);
    }
    return json_get_integer(summary ?: report, "more_denials");
}
