#include "sandbox/spec.h"

#include <string.h>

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
    FIELD(TEXT, workspace),  FIELD(TEXT, session),      FIELD(TEXT, run),
    FIELD(TEXT, view),       FIELD(TEXT, home),         FIELD(TEXT, tmp),
    FIELD(LIST, mounts),     FIELD(LIST, system),       FIELD(LIST, masked),
    FIELD(LIST, pass),       FIELD(NUMBER, builtin),    FIELD(NUMBER, uid),
    FIELD(NUMBER, gid),      FIELD(NUMBER, memory),     FIELD(NUMBER, processes),
    FIELD(NUMBER, disk),     FIELD(NUMBER, network),    FIELD(LIST, hosts),
    FIELD(LIST, env),        FIELD(NUMBER, timeout_ms), FIELD(LIST, extras),
    FIELD(LIST, argv),       FIELD(TEXT, cwd),          FIELD(NUMBER, keep_children),
    FIELD(NUMBER, keep_tmp), FIELD(NUMBER, umask),
};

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

/* Text that is not UTF-8 travels as an array of its bytes. */
static json_t *encode_text(const char *text)
{
    json_t *string = text ? json_string(text) : json_null();
    if (string || !text)
        return string;
    autojson json_t *bytes = json_array();
    for (; *text; text++)
        if (json_array_append_new(bytes, json_integer((unsigned char)*text)) < 0)
            return NULL;
    return json_incref(bytes);
}

static char *decode_text(const json_t *json)
{
    if (json_is_string(json))
        return strdup(json_string_value(json));
    char *text = json_is_array(json) ? calloc(json_array_size(json) + 1, 1) : NULL;
    for (size_t i = 0; text && i < json_array_size(json); i++)
        text[i] = (char)json_integer_value(json_array_get(json, i));
    return text;
}

static json_t *encode_field(enum field_type type, const void *place)
{
    if (type == TEXT)
        return encode_text(*(char *const *)place);
    if (type == NUMBER)
        return json_integer((json_int_t)(*(const uint64_t *)place));
    const struct launch_list *list = place;
    autojson json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        if (json_array_append_new(array, encode_text(list->items[i])) < 0)
            return NULL;
    return json_incref(array);
}

static bool decode_field(struct launch_spec *spec, const struct field *field, const json_t *json)
{
    void *place = (char *)spec + field->offset;
    if (field->type == TEXT) {
        *(char **)place = decode_text(json);
        return *(char **)place || json_is_null(json);
    }
    if (field->type == NUMBER) {
        *(uint64_t *)place = (uint64_t)json_integer_value(json);
        return json_is_integer(json);
    }
    for (size_t i = 0; i < json_array_size(json); i++) {
        autofree char *text = decode_text(json_array_get(json, i));
        launch_spec_add(spec, place, text);
    }
    return json_is_array(json) && !spec->failed;
}

json_t *launch_spec_to_json(const struct launch_spec *spec)
{
    autojson json_t *json = spec->failed ? NULL : json_object();
    for (size_t i = 0; json && i < ARRAY_SIZE(fields); i++) {
        json_t *value = encode_field(fields[i].type, (const char *)spec + fields[i].offset);
        if (json_object_set_new(json, fields[i].name, value) < 0)
            return NULL;
    }
    return json_incref(json);
}

int launch_spec_from_json(struct launch_spec *spec, const json_t *json, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        if (!decode_field(spec, &fields[i], json_object_get(json, fields[i].name)))
            return error_set(err, EPROTO,
                             "the launcher got no usable \"%s\" for the sandbox; if sbxfs was "
                             "upgraded, run `sbxfs stop`",
                             fields[i].name);
    return 0;
}
