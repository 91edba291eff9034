/* Reads the file of a preset. */
#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "policy/parse/credentials.h"
#include "policy/parse/network.h"
#include "policy/parse/reader.h"
#include "policy/preset.h"
#include "policy/preset/agent.h"
#include "policy/preset/files.h"

enum {
    ENTRIES_MAX = 256,
};

struct loaded_preset {
    struct preset public;
    struct policy *memory; /* an empty policy, in which the policy's readers keep what they read */
};

static int read_host(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    struct host_pattern pattern;
    struct error cause;
    int result = read_text(reader, value, field);
    if (result == 0 && host_pattern_parse(value->text, &pattern, &cause) < 0)
        return reader_fail(reader, value, "%s", cause.message);
    return result;
}

static int check_components(struct yaml_reader *reader, const struct yaml *value)
{
    const char *text = value->text;
    if (strlen(text) >= PATH_MAX)
        return reader_fail(reader, value, "a path must be shorter than %d bytes", PATH_MAX);
    if (strcmp(text, "..") == 0 || text_starts_with(text, "../") || strstr(text, "/../") ||
        text_ends_with(text, "/.."))
        return reader_fail(reader, value, "bad path \"%.200s\": write it without ..", text);
    if (strcmp(reader->key, "hide") == 0 && strpbrk(text, PRESET_WILDCARDS))
        return reader_fail(reader, value,
                           "bad path \"%.200s\": hide takes no wildcards; patterns for a "
                           "project's files belong under rules",
                           text);
    return 0;
}

static size_t variable_length(const char *text)
{
    size_t length = 0;
    while (text[length] == '_' || isalnum((unsigned char)text[length]))
        length++;
    return length;
}

/* The length of the ~ or $VARIABLE that is the first component of `path`, or 0. */
static size_t start_length(const char *path)
{
    size_t length =
        *path == '$' && variable_length(path + 1) ? 1 + variable_length(path + 1) : *path == '~';
    return path[length] == '/' || !path[length] ? length : 0;
}

const char *preset_path_start(const char *path, const char **rest)
{
    size_t length = start_length(path);
    *rest = path + length;
    if (length == 0)
        return *path == '/' ? "/" : NULL;
    autofree char *name = strndup(path + 1, length - 1);
    const char *start = *path == '~' ? policy_home() : name ? getenv(name) : NULL;
    return start && *start == '/' ? start : NULL;
}

static int read_absolute(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    if (value->null && strcmp(value->text, "~") == 0)
        return reader_fail(reader, value, "a preset cannot name the whole home directory");
    int result = read_text(reader, value, field) ?: check_components(reader, value);
    if (result == 0 && *value->text != '/' && !start_length(value->text))
        return reader_fail(reader, value, "bad path \"%.200s\": start it with /, ~/ or $VARIABLE/",
                           value->text);
    return result;
}

static int read_relative(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    int result = read_text(reader, value, field) ?: check_components(reader, value);
    if (result == 0 && strchr("/~$", *value->text))
        return reader_fail(
            reader, value,
            "bad path \"%.200s\": here it is relative to the installation, as in lib", value->text);
    return result;
}

static int read_program(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    int result = read_text(reader, value, field);
    if (result == 0 && (strchr(value->text, '/') || path_is_dot(value->text)))
        return reader_fail(reader, value, "bad program \"%.200s\": give its name, not a path",
                           value->text);
    return result;
}

/* `step` is 2 for a mapping, whose lines are those of its keys. */
static int set_list(struct yaml_reader *reader, struct policy_strings strings,
                    const struct yaml *const *items, size_t step, struct preset_list *list)
{
    unsigned *lines = arena_array(&reader->data->arena, strings.count, sizeof *lines);
    if (!lines)
        return -ENOMEM;
    for (size_t i = 0; i < strings.count; i++)
        lines[i] = items[i * step]->line;
    *list = (struct preset_list){strings.items, lines, strings.count};
    return 0;
}

static int check_count(struct yaml_reader *reader, const struct yaml *value, size_t count)
{
    if (count > ENTRIES_MAX)
        return reader_fail(reader, value, "%s has more than %d entries", reader->key, ENTRIES_MAX);
    return 0;
}

static int read_list(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    const struct yaml *const *items;
    size_t count;
    struct policy_strings strings;
    int result = read_items(reader, &value, &items, &count) ?: check_count(reader, value, count);
    if (result < 0 || (result = read_string_list(reader, value, &strings)) < 0)
        return result;
    return set_list(reader, strings, items, 1, field);
}

static int read_variables(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    struct policy_strings entries = {0};
    int result = check_count(reader, value, value->type == YAML_MAP ? value->count / 2 : 0)
                     ?: read_assignments(reader, value, &entries);
    return result ?: set_list(reader, entries, value->items, 2, field);
}

static const struct yaml_key installation_keys[] = {
    {"places", read_list, offsetof(struct preset_installation, places), read_absolute},
    {"markers", read_list, offsetof(struct preset_installation, markers), read_relative},
    {"paths", read_list, offsetof(struct preset_installation, paths), read_relative},
    {"hide", read_list, offsetof(struct preset_installation, hide), read_relative},
    {NULL},
};

static const struct yaml_key variable_keys[] = {
    {"set", read_variables, offsetof(struct preset, env_set)},
    {"set-with-proxy", read_variables, offsetof(struct preset, env_proxy)},
    {"pass", read_list, offsetof(struct preset, env_pass), read_variable},
    {NULL},
};

static const struct yaml_key preset_keys[] = {
    {"version"},
    {"summary", read_text, offsetof(struct preset, summary)},
    {"programs", read_list, offsetof(struct preset, programs), read_program},
    {"installation", read_mapping, offsetof(struct preset, installation),
     .keys = installation_keys},
    {"paths", read_list, offsetof(struct preset, paths), read_absolute},
    {"hide", read_list, offsetof(struct preset, hide), read_absolute},
    {"env", read_mapping, 0, .keys = variable_keys},
    {"hosts", read_list, offsetof(struct preset, host_list), read_host},
    {"quiet-hosts", read_list, offsetof(struct preset, quiet_list), read_host},
    {"credentials", read_credentials, offsetof(struct preset, credentials)},
    {"rules", read_rules, 0},
    {"agent", read_agent, offsetof(struct preset, agent)},
    {NULL},
};

static struct policy_strings expand_all(struct arena *arena, const struct preset_list *list)
{
    const char **paths = arena_array(arena, list->count, sizeof *paths);
    size_t count = 0;
    for (size_t i = 0; paths && i < list->count; i++) {
        const char *rest, *start = preset_path_start(list->items[i], &rest);
        autofree char *path = start ? text_format("%s/%s", start, rest) : NULL;
        if (start)
            paths[count++] = arena_take(arena, path ? path_normalize(path) : NULL);
    }
    return (struct policy_strings){paths, count};
}

static bool only_restricts(const struct preset *preset)
{
    const struct preset_list *lists[] = {
        &preset->programs, &preset->paths,   &preset->hide,      &preset->host_list,
        &preset->env_pass, &preset->env_set, &preset->env_proxy, &preset->installation.places,
    };
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        if (lists[i]->count)
            return false;
    return preset->credentials.count == 0;
}

static int read_preset(struct yaml_reader *reader, struct preset *preset)
{
    const struct yaml *root = reader->document.root;
    if (root->null)
        return reader_fail(reader, root, "the preset is empty; see sbxfs-presets(7)");
    int result = reader_check_version(reader, root);
    reader->key = "a preset";
    if ((result = result ?: read_keys(reader, root, preset_keys, preset)) < 0)
        return result;
    const struct yaml *installation = reader_find(root, "installation");
    if (installation && !preset->installation.paths.count)
        return reader_fail(reader, installation, "installation needs paths, as in [bin, lib]");
    if (installation && !preset->installation.places.count && !preset->programs.count)
        return reader_fail(reader, installation, "installation needs places, or programs to find");
    const struct yaml *agent = reader_find(root, "agent");
    if (agent && (!preset->programs.count || strpbrk(preset->programs.items[0], PRESET_WILDCARDS)))
        return reader_fail(reader, agent, "an agent needs programs, the first without wildcards");
    preset->rules = policy_rules(reader->data, &preset->rule_count);
    preset->hosts = (struct policy_strings){preset->host_list.items, preset->host_list.count};
    preset->quiet_hosts =
        (struct policy_strings){preset->quiet_list.items, preset->quiet_list.count};
    preset->hidden_files = expand_all(&reader->data->arena, &preset->hide);
    preset->only_restricts = only_restricts(preset);
    return 0;
}

static int read_programs(struct yaml_reader *reader, struct preset *preset)
{
    static const struct yaml_key row = {"programs", .read_item = read_program};
    const struct yaml *value = reader_find(reader->document.root, row.name);
    reader->key = row.name;
    reader->row = &row;
    return value ? read_list(reader, value, &preset->programs) : 0;
}

static int read_file(struct loader *loader, struct preset *preset, bool only_programs,
                     struct error *err)
{
    autobuffer struct buffer text = {0};
    int result = loader_read(loader, preset->file, DOCUMENT_SIZE_MAX, &text);
    if (result == -ESPIPE)
        return error_set(err, EINVAL, "cannot read the preset %s: it is not a regular file",
                         preset->file);
    if (result < 0 && result != -EFBIG)
        return error_system(err, result, "cannot read the preset %s", preset->file);
    struct yaml_reader reader = {.err = err, .loader = loader, .data = loader->data};
    result = document_parse_until(&reader.document, preset->file, text.data, text.length,
                                  only_programs ? "programs" : NULL, err)
                 ?: (only_programs ? read_programs : read_preset)(&reader, preset);
    document_free(&reader.document);
    loader->arena.failed |= result == -ENOMEM;
    return result;
}

static struct preset *load(const char *name, bool only_programs, struct error *err)
{
    struct preset preset = {.summary = ""};
    autofree char *file = preset_find_file(name, &preset.is_shipped, err);
    if (!file)
        return NULL;
    struct loader loader;
    struct loaded_preset *loaded = NULL;
    int result = loader_begin(&loader, file, NULL, err);
    if (result == 0) {
        struct arena *arena = &loader.data->arena;
        preset.name = arena_text(arena, name);
        preset.file = loader.data->given;
        loaded = arena_array(arena, 1, sizeof *loaded);
        result = read_file(&loader, &preset, only_programs, err);
    }
    struct policy *memory = loader_end(&loader, result, err);
    if (!memory || !loaded)
        return NULL;
    *loaded = (struct loaded_preset){preset, memory};
    return &loaded->public;
}

struct preset *preset_load(const char *name, struct error *err)
{
    return load(name, false, err);
}

struct preset *preset_load_programs(const char *name, struct error *err)
{
    return load(name, true, err);
}

void preset_free(struct preset *preset)
{
    if (preset)
        policy_unref(container_of(preset, struct loaded_preset, public)->memory);
}

bool preset_has_program(const struct preset *preset, const char *name)
{
    for (size_t i = 0; i < preset->programs.count; i++)
        if (fnmatch(preset->programs.items[i], name, FNM_PERIOD) == 0)
            return true;
    return false;
}
