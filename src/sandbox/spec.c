#include "sandbox/spec.h"

#include <string.h>

#include "base/path.h"

enum field_type {
    TEXT,
    LIST,
    NUMBER,
};

#define FIELD(type, name)                                                                          \
    {                                                                                              \
        type, offsetof(struct launch_spec, name), #name                                            \
    }

static const struct field {
    enum field_type type;
    size_t offset;
    const char *name;
} fields[] = {
    FIELD(TEXT, workspace),
    FIELD(TEXT, session),
    FIELD(TEXT, run),
    FIELD(TEXT, view),
    FIELD(TEXT, home),
    FIELD(TEXT, tmp),
    FIELD(LIST, mounts),
    FIELD(LIST, system),
    FIELD(LIST, masked),
    FIELD(LIST, pass),
    FIELD(NUMBER, builtin),
    FIELD(NUMBER, uid),
    FIELD(NUMBER, gid),
    FIELD(NUMBER, memory),
    FIELD(NUMBER, processes),
    FIELD(NUMBER, disk),
    FIELD(NUMBER, network),
    FIELD(LIST, hosts),
    FIELD(LIST, env),
    FIELD(LIST, credentials),
    FIELD(NUMBER, timeout_ms),
    FIELD(LIST, extras),
    FIELD(LIST, argv),
    FIELD(TEXT, cwd),
    FIELD(NUMBER, keep_children),
    FIELD(NUMBER, keep_tmp),
    FIELD(NUMBER, umask),
    FIELD(LIST, lent),
    FIELD(LIST, presets),
    FIELD(LIST, sources),
    FIELD(LIST, source_paths),
    FIELD(LIST, writable),
    FIELD(LIST, written),
    FIELD(NUMBER, session_id),
    FIELD(LIST, publish),
    FIELD(LIST, sockets),
    FIELD(NUMBER, ssh_agent),
    FIELD(LIST, caller_variables),
    FIELD(NUMBER, leaves_ports),
    FIELD(TEXT, cached_view),
    FIELD(LIST, cached),
    FIELD(NUMBER, reports_start),
    FIELD(NUMBER, shares_network),
    FIELD(NUMBER, network_slot),
};

bool launch_spec_is_cached(const struct launch_spec *spec, const char *part)
{
    for (size_t i = 0; i < spec->cached.count; i++)
        if (path_below(part, spec->cached.items[i]))
            return true;
    return false;
}

void launch_spec_add(struct launch_spec *spec, struct launch_list *list, const char *text)
{
    char *copy = text ? strdup(text) : NULL;
    char **items = copy ? reallocarray(list->items, list->count + 2, sizeof *items) : NULL;
    if (!items) {
        free(copy);
        spec->failed = true;
        return;
    }
    items[list->count++] = copy;
    items[list->count] = NULL;
    list->items = items;
}

void launch_spec_printf(struct launch_spec *spec, struct launch_list *list, const char *format, ...)
{
    autofree char *text = text_format_rest(format);
    launch_spec_add(spec, list, text);
}

void launch_spec_set(struct launch_spec *spec, char **field, const char *text)
{
    char *copy = text ? strdup(text) : NULL;
    spec->failed |= text && !copy;
    free(*field);
    *field = copy;
}

void launch_list_clear(struct launch_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct launch_list){0};
}

void launch_spec_free(struct launch_spec *spec)
{
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        void *place = (char *)spec + fields[i].offset;
        if (fields[i].type == TEXT)
            free(*(char **)place);
        else if (fields[i].type == LIST)
            launch_list_clear(place);
    }
    *spec = (struct launch_spec){0};
}

void launch_spec_add_all(struct launch_spec *spec, struct launch_list *list,
                         struct policy_strings from)
{
    for (size_t i = 0; i < from.count; i++)
        launch_spec_add(spec, list, from.items[i]);
}

void launch_spec_encode(const struct launch_spec *spec, struct buffer *out)
{
    out->failed |= spec->failed;
    for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++) {
        const void *place = (const char *)spec + field->offset;
        const struct launch_list *list = place;
        char *const *texts = field->type == LIST ? list->items : place;
        uint64_t number = field->type == NUMBER ? *(const uint64_t *)place
                          : field->type == LIST ? list->count
                                                : *texts != NULL;
        wire_put_text(out, field->name);
        wire_put_number(out, number);
        for (size_t i = 0; field->type != NUMBER && i < number; i++)
            wire_put_text(out, texts[i]);
    }
}

int launch_spec_decode(struct launch_spec *spec, struct wire *in, struct error *err)
{
    for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++) {
        void *place = (char *)spec + field->offset;
        bool is_expected = strcmp(wire_text(in), field->name) == 0;
        if (field->type == NUMBER)
            *(uint64_t *)place = wire_number(in);
        else if (field->type == TEXT)
            launch_spec_set(spec, place, wire_number(in) ? wire_text(in) : NULL);
        else
            for (size_t count = wire_count(in); count > 0; count--)
                launch_spec_add(spec, place, wire_text(in));
        if (!is_expected || in->failed || spec->failed)
            return error_set(err, EPROTO,
                             "the launcher got no usable \"%s\" for the sandbox; if sbxfs was "
                             "upgraded, run `sbxfs stop`",
                             field->name);
    }
    return 0;
}
