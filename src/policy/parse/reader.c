#include "policy/parse/reader.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "base/number.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/parse/pattern.h"

enum {
    FORMAT_VERSION = 1
};

static const char *name_at(const void *items, size_t index, size_t size)
{
    return *(const char *const *)(const void *)((const char *)items + index * size);
}

static int unknown(struct yaml_reader *reader, const struct yaml *at, const char *what,
                   const void *items, size_t count, size_t size)
{
    if (count == 0)
        return reader_fail(reader, at, "unknown %s \"%.200s\"; the policy has none", what,
                           at->text);
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    autobuffer struct buffer all = {0};
    for (size_t i = 0; i < count; i++) {
        const char *name = name_at(items, i, size);
        size_t distance = text_distance(at->text, name);
        if (distance < least) {
            least = distance;
            nearest = name;
        }
        buffer_printf(&all, "%s%s", i ? ", " : "", name);
    }
    /* A key like no other may be a secret that has slipped onto the wrong side of a colon. */
    if (reader->has_secrets && least > 3)
        return reader_fail(reader, at, "unknown %s. Valid here: %s", what, all.data ?: "");
    bool close = least <= 2 || count == 1 || all.failed;
    return reader_fail(reader, at, "unknown %s \"%.200s\"; did you mean \"%s\"?%s%.500s", what,
                       at->text, nearest, close ? "" : " Valid here: ", close ? "" : all.data);
}

const struct yaml *reader_find(const struct yaml *map, const char *name)
{
    for (size_t i = 0; map->type == YAML_MAP && i < map->count; i += 2)
        if (strcasecmp(map->items[i]->text, name) == 0)
            return map->items[i + 1];
    return NULL;
}

int read_map(struct yaml_reader *reader, const struct yaml *value)
{
    if (value->type == YAML_MAP || value->null)
        return 0;
    return reader_fail(reader, value, "%s must be a mapping, as in {key: value}", reader->key);
}

int read_keys(struct yaml_reader *reader, const struct yaml *map, const struct yaml_key *keys,
              void *target)
{
    int result = read_map(reader, map);
    size_t count = 0;
    while (keys[count].name)
        count++;
    for (size_t i = 0; result == 0 && i < map->count; i += 2) {
        const struct yaml *key = map->items[i];
        size_t known = 0;
        while (known < count && strcasecmp(keys[known].name, key->text) != 0)
            known++;
        if (known == count)
            return unknown(reader, key, "key", keys, count, sizeof *keys);
        for (size_t j = 0; j < i; j += 2)
            if (strcasecmp(map->items[j]->text, key->text) == 0)
                return reader_fail(reader, key, "repeated key \"%s\"; it is also on line %u",
                                   key->text, map->items[j]->line);
    }
    for (; result >= 0 && keys->name; keys++) {
        const struct yaml *value = reader_find(map, keys->name);
        reader->key = keys->name;
        reader->row = keys;
        if (value && keys->read)
            result = keys->read(reader, value, (char *)target + keys->offset);
    }
    return result < 0 ? result : 0;
}

int read_items(struct yaml_reader *reader, const struct yaml *const *value,
               const struct yaml *const **items, size_t *count)
{
    bool single = (*value)->type == YAML_TEXT && !(*value)->null;
    *items = single ? value : (*value)->items;
    *count = single ? 1 : (*value)->count;
    /* Several items in one text would be a single pattern that matches nothing. */
    if ((*value)->type == YAML_MAP || strpbrk((*value)->text, ", \n"))
        return reader_fail(reader, *value, "%s must be a list, as in [a, b]", reader->key);
    return 0;
}

int read_strings(struct yaml_reader *reader, const struct yaml *value, value_reader *read,
                 struct policy_strings *out)
{
    const struct yaml *const *items;
    size_t count;
    int result = read_items(reader, &value, &items, &count);
    const char **strings = arena_array(&reader->data->arena, count, sizeof *strings);
    if (!strings)
        return -ENOMEM;
    for (size_t i = 0; i < count && result == 0; i++)
        result = read(reader, items[i], &strings[i]);
    *out = (struct policy_strings){strings, count};
    return result;
}

int read_mapping(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    return read_keys(reader, value, reader->row->keys, field);
}

int read_string_list(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    return read_strings(reader, value, reader->row->read_item, field);
}

static int expect_text(struct yaml_reader *reader, const struct yaml *value)
{
    if (value->type != YAML_TEXT)
        return reader_fail(reader, value, "%s needs text here, not a %s", reader->key,
                           value->type == YAML_MAP ? "mapping" : "list");
    return *value->text ? 0 : reader_fail(reader, value, "%s needs a value", reader->key);
}

static int keep(struct yaml_reader *reader, const char *text, void *field)
{
    *(const char **)field = arena_text(&reader->data->arena, text);
    return *(const char **)field ? 0 : -ENOMEM;
}

int read_text(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    return expect_text(reader, value) ?: keep(reader, value->text, field);
}

int read_word(struct yaml_reader *reader, const struct yaml *value, const char *const *words)
{
    int result = expect_text(reader, value), count = 0;
    for (; result == 0 && words[count]; count++)
        if (strcasecmp(words[count], value->text) == 0)
            return count;
    return result ?: unknown(reader, value, reader->key, words, count, sizeof *words);
}

int read_reference(struct yaml_reader *reader, const struct yaml *value, const char *what,
                   const void *items, size_t count, size_t size, void *field)
{
    int result = expect_text(reader, value);
    for (size_t i = 0; result == 0 && i < count; i++)
        if (strcmp(name_at(items, i, size), value->text) == 0)
            return keep(reader, value->text, field);
    return result ?: unknown(reader, value, what, items, count, size);
}

int read_bool(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", NULL};
    int index = read_word(reader, value, words);
    if (index < 0)
        return reader_fail(reader, value, "%s must be true or false", reader->key);
    *(bool *)field = index % 2;
    return 0;
}

static int parse_count(const char *text, uint64_t *count)
{
    return number_parse(text, 10, INT_MAX, count);
}

static int read_quantity(struct yaml_reader *reader, const struct yaml *value,
                         int (*parse)(const char *, uint64_t *), const char *kind, uint64_t *out)
{
    int result = parse(value->text, out);
    if (result == -ERANGE)
        return reader_fail(reader, value, "%s is too large", reader->key);
    if (result < 0)
        return reader_fail(reader, value, "%s must be %s", reader->key, kind);
    return *out ? 0 : reader_fail(reader, value, "%s must be more than 0", reader->key);
}

int read_size(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    return read_quantity(reader, value, text_parse_size, "a size, such as 512K, 256M or 2G", field);
}

int read_duration(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    return read_quantity(reader, value, text_parse_duration, "a time, such as 30s, 10m or 1h30m",
                         field);
}

int read_count(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    return read_quantity(reader, value, parse_count, "a whole number", field);
}

int reader_check_version(struct yaml_reader *reader, const struct yaml *root)
{
    const struct yaml *value = reader_find(root, "version");
    uint64_t version = FORMAT_VERSION;
    reader->key = "version";
    int result = value ? read_count(reader, value, &version) : 0;
    if (result == 0 && version != FORMAT_VERSION)
        return reader_fail(reader, value,
                           "version %s needs a newer sbxfs; this one reads version %d", value->text,
                           FORMAT_VERSION);
    return result;
}

int read_name(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    if (!text_is_name(value->text))
        return reader_fail(reader, value, "bad name \"%.200s\": a name is " NAME_RULE, value->text);
    return keep(reader, value->text, field);
}

int read_variable(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    const char *end = value->text;
    while (*end == '_' || isalnum((unsigned char)*end))
        end++;
    if (*end || end == value->text || isdigit((unsigned char)*value->text))
        return reader_fail(reader, value,
                           "bad variable name \"%.200s\": use letters, digits and _, and start "
                           "with no digit",
                           value->text);
    return keep(reader, value->text, field);
}

int read_expanded(struct yaml_reader *reader, const struct yaml *value, bool quote,
                  const char **out)
{
    int result = expect_text(reader, value);
    const char *text = *out = value->text, *home = NULL;
    bool negated = quote && *text == '!';
    text += negated;
    if (result < 0 || text[0] != '~' || (text[1] && text[1] != '/'))
        return result;
    if (!(home = policy_home()))
        return reader_fail(reader, value, "cannot expand ~: HOME is not an absolute path");
    autofree char *normal = path_normalize(home);
    if (!normal)
        return -ENOMEM;
    autobuffer struct buffer start = {0};
    buffer_puts(&start, negated ? "!" : "");
    (quote ? pattern_quote : buffer_puts)(&start, normal[1] || !text[1] ? normal : "");
    if (start.failed)
        return -ENOMEM;
    *out = loader_format(reader->loader, "%s%s", start.data, text + 1);
    return 0;
}

static int read_path(struct yaml_reader *reader, const struct yaml *value, const char **path)
{
    int result = read_expanded(reader, value, false, path);
    if (result == 0 && strlen(*path) >= PATH_MAX)
        return reader_fail(reader, value, "a path must be shorter than %d bytes", PATH_MAX);
    return result;
}

int read_workspace_path(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    const char *path;
    int result = read_path(reader, value, &path);
    if (result < 0)
        return result;
    if (*path != '/')
        return reader_fail(reader, value, "\"%.200s\" is no workspace path: start it with / or ~/",
                           path);
    autofree char *normal = path_normalize(path);
    return keep(reader, normal, field);
}

int read_host_path(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    const char *path;
    int result = read_path(reader, value, &path);
    autofree char *dir = path_parent(reader->origin ?: reader->data->public.origin ?: reader->data->given);
    if (result < 0 || !dir)
        return result ?: -ENOMEM;
    return keep(reader, loader_join(reader->loader, dir, path), field);
}

int reader_find_on_host(struct yaml_reader *reader, const struct yaml *at, const char *path,
                        const char *what, struct resolution *resolved)
{
    struct stat st;
    loader_resolve(reader->loader, path, false, resolved);
    if (reader->loader->failed_path)
        return -ETIMEDOUT;
    /* stat(2) would wait for a stalled source, so it is asked only for the cause of a failure. */
    if (resolved->type != S_IFDIR && resolved->type != S_IFREG && stat(path, &st) < 0)
        return reader_fail(reader, at, "cannot use %s: %s", resolved->end, strerror(errno));
    const char *state = reader->data->state_root;
    if (*state && path_below(resolved->end, loader_real_path(reader->loader, state)))
        return reader_fail(reader, at, "cannot use %s: it is part of sbxfs's state", resolved->end);
    if (what)
        loader_protect(reader->loader, path, VERDICT_WRITE, what);
    return 0;
}
