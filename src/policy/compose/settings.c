/* Remembers where each value of a policy file or config stands. */
#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "policy/parse/reader.h"

/* These are not settings, or have their origin in the policy itself. */
#define UNRECORDED "version mounts rules show projects"

static void record(struct yaml_reader *reader, const char *key, const struct yaml *value)
{
    struct policy_data *data = reader->data;
    if (value->type == YAML_TEXT && !value->null) {
        const struct policy_setting setting = {arena_text(&data->arena, key),
                                               arena_text(&data->arena, value->text),
                                               reader->origin ?: data->public.origin, value->line};
        buffer_append(&data->settings, &setting, sizeof setting);
    }
    for (size_t i = 0; value->type == YAML_LIST && i < value->count; i++)
        record(reader, key, value->items[i]);
    /* The keys of these mappings are the author's own names, and not keywords. */
    bool has_names = text_has_word("profiles credentials", key) || text_ends_with(key, "env.set") ||
                     text_ends_with(key, ".allow");
    for (size_t i = 0; value->type == YAML_MAP && i < value->count; i += 2) {
        char *name = arena_text(&reader->loader->arena, value->items[i]->text);
        for (char *at = name; at && *at && !has_names; at++)
            *at = (char)tolower((unsigned char)*at);
        if (name && (has_names || !text_has_word(UNRECORDED, name)))
            record(reader, loader_format(reader->loader, "%s%s%s", key, *key ? "." : "", name),
                   value->items[i + 1]);
    }
}

void settings_record(struct yaml_reader *reader, const struct yaml *map)
{
    record(reader, "", map);
}

void settings_forget(struct policy_data *data, const char *key)
{
    struct policy_setting *items = (void *)data->settings.data;
    size_t kept = 0;
    for (size_t i = 0; i < data->settings.length / sizeof *items; i++)
        if (items[i].key && strcmp(items[i].key, key) != 0)
            items[kept++] = items[i];
    buffer_truncate(&data->settings, kept * sizeof *items);
}
