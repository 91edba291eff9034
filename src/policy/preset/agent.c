#include "policy/preset/agent.h"

#include <limits.h>
#include <string.h>

#include "base/path.h"
#include "policy/credential.h"

enum {
    ENTRIES_MAX = 64
};

static int read_home_path(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    int result = read_text(reader, value, field);
    if (result < 0)
        return result;
    autofree char *normal = path_normalize(value->text + 1);
    if (*value->text != '~' || !normal || strcmp(normal, value->text + 1) != 0 || !normal[1] ||
        strlen(normal) >= PATH_MAX)
        return reader_fail(reader, value,
                           "bad path \"%.200s\": start it with ~/, and write it without .. or a "
                           "final slash",
                           value->text);
    return 0;
}

/* Reads a list into an array of structures of `size` bytes, which *array then has. */
static int read_array(struct yaml_reader *reader, const struct yaml *value, value_reader *read,
                      size_t size, const void **array, size_t *count)
{
    const char *key = reader->key;
    const struct yaml *const *items;
    int result = read_items(reader, &value, &items, count);
    if (result == 0 && *count > ENTRIES_MAX)
        return reader_fail(reader, value, "%s has more than %d entries", key, ENTRIES_MAX);
    char *all = arena_array(&reader->data->arena, *count, size);
    if (!(*array = all))
        return -ENOMEM;
    for (size_t i = 0; result == 0 && i < *count; i++) {
        reader->key = key;
        result = read(reader, items[i], all + i * size);
    }
    return result;
}

#define READ_ARRAY(reader, value, read, list)                                                      \
    read_array(reader, value, read, sizeof *(list)->items, (const void **)&(list)->items,          \
               &(list)->count)

static int read_source(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    static const struct yaml_key keys[] = {
        {"file", read_home_path, offsetof(struct agent_source, file)},
        {"field", read_text, offsetof(struct agent_source, field)},
        {"names-variable", read_bool, offsetof(struct agent_source, is_indirect)},
        {NULL},
    };
    struct agent_source *source = field;
    if (value->type != YAML_MAP)
        return read_variable(reader, value, &source->variable);
    int result = read_keys(reader, value, keys, source);
    if (result == 0 && !(source->file && source->field))
        return reader_fail(reader, value, "give a variable, or both file and field");
    return result;
}

static int read_sources(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    return READ_ARRAY(reader, value, read_source, (struct agent_sources *)field);
}

static int read_change(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    static const struct yaml_key keys[] = {
        {"file", read_home_path, offsetof(struct agent_change, file)},
        {"field", read_text, offsetof(struct agent_change, field)},
        {"json", read_text, offsetof(struct agent_change, json)},
        {NULL},
    };
    struct agent_change *change = field;
    int result = read_keys(reader, value, keys, change);
    if (result == 0 && !(change->file && change->field && change->json))
        return reader_fail(reader, value, "each entry of set needs file, field and json");
    return result;
}

static int read_changes(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    return READ_ARRAY(reader, value, read_change, (struct agent_changes *)field);
}

static int read_key(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    static const struct yaml_key keys[] = {
        {"env", read_variable, offsetof(struct agent_key, env)},
        {"from", read_sources, offsetof(struct agent_key, from)},
        {"header", read_text, offsetof(struct agent_key, header)},
        {"url-env", read_variable, offsetof(struct agent_key, url_env)},
        {"url-from", read_sources, offsetof(struct agent_key, url_from)},
        {"url", read_text, offsetof(struct agent_key, url)},
        {"only-if", read_sources, offsetof(struct agent_key, only_if)},
        {"unless", read_sources, offsetof(struct agent_key, unless)},
        {"set", read_changes, offsetof(struct agent_key, set)},
        {NULL},
    };
    struct agent_key *key = field;
    int result = read_keys(reader, value, keys, key);
    if (result < 0)
        return result;
    if (!key->env || !key->from.count || !key->header || !key->url_env ||
        !(key->url || key->url_from.count))
        return reader_fail(reader, value,
                           "each of keys needs env, from, header, url-env, and url or url-from");
    struct error cause;
    if (credential_check_header(key->header, &cause) < 0 ||
        (key->url && credential_check_url(key->url, &cause) < 0))
        return reader_fail(reader, value, "%s", cause.message);
    return 0;
}

static int read_key_list(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    return READ_ARRAY(reader, value, read_key, (struct agent_keys *)field);
}

static int read_setting(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    static const struct yaml_key keys[] = {
        {"file", read_home_path, offsetof(struct agent_setting, path)},
        {"drop", read_string_list, offsetof(struct agent_setting, drop), read_text},
        {NULL},
    };
    struct agent_setting *setting = field;
    int result = value->type == YAML_MAP ? read_keys(reader, value, keys, setting)
                                         : read_home_path(reader, value, &setting->path);
    return result ?: setting->path ? 0 : reader_fail(reader, value, "this entry needs a file");
}

static int read_settings(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    return READ_ARRAY(reader, value, read_setting, (struct agent_settings *)field);
}

static int read_move(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    static const struct yaml_key keys[] = {
        {"path", read_home_path, offsetof(struct agent_move, path)},
        {"to", read_text, offsetof(struct agent_move, to)},
        {NULL},
    };
    struct agent_move *move = field;
    int result = read_keys(reader, value, keys, move);
    if (result < 0)
        return result;
    if (!move->path || !move->to || *move->to != '$')
        return reader_fail(reader, value, "write each of moves as {path: ~/.kit, to: $KIT_HOME}");
    move->variable = arena_copy(&reader->data->arena, move->to + 1, strcspn(move->to + 1, "/"));
    return move->variable ? 0 : -ENOMEM;
}

static int read_moves(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    return READ_ARRAY(reader, value, read_move, (struct agent_moves *)field);
}

int read_agent(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    static const struct yaml_key keys[] = {
        {"places", read_string_list, offsetof(struct agent_preset, places), read_home_path},
        {"with", read_string_list, offsetof(struct agent_preset, with), read_name},
        {"start", read_text, offsetof(struct agent_preset, start)},
        {"resume", read_string_list, offsetof(struct agent_preset, resume), read_text},
        {"history", read_string_list, offsetof(struct agent_preset, history), read_home_path},
        {"keys", read_key_list, offsetof(struct agent_preset, keys)},
        {"settings", read_settings, offsetof(struct agent_preset, settings)},
        {"set", read_changes, offsetof(struct agent_preset, set)},
        {"moves", read_moves, offsetof(struct agent_preset, moves)},
        {"login", read_home_path, offsetof(struct agent_preset, login)},
        {"login-fields", read_string_list, offsetof(struct agent_preset, login_fields), read_text},
        {NULL},
    };
    struct agent_preset *agent = arena_array(&reader->data->arena, 1, sizeof *agent);
    *(const struct agent_preset **)field = agent;
    return agent ? read_keys(reader, value, keys, agent) : -ENOMEM;
}
