/* Reads the file of a preset. */
#include <string.h>

#include "base/path.h"
#include "policy/parse/network.h"
#include "policy/parse/reader.h"
#include "policy/preset.h"
#include "policy/preset/files.h"

enum {
    FORMAT_VERSION = 1,
};

struct loaded_preset {
    struct preset public;
    struct policy *memory; /* an empty policy, in which the policy's readers keep what they read */
};

static int read_version(struct yaml_reader *reader, const struct yaml *root)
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

static int read_host(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    struct host_pattern pattern;
    struct error cause;
    int result = read_text(reader, value, field);
    if (result == 0 && host_pattern_parse(value->text, &pattern, &cause) < 0)
        return reader_fail(reader, value, "%s", cause.message);
    return result;
}

static const struct yaml_key preset_keys[] = {
    {"version"},
    {"summary", read_text, offsetof(struct preset, summary)},
    {"hide", read_string_list, offsetof(struct preset, hidden_files), read_workspace_path},
    {"hosts", read_string_list, offsetof(struct preset, hosts), read_host},
    {"rules", read_rules, 0},
    {NULL},
};

static int read_preset(struct yaml_reader *reader, struct preset *preset)
{
    const struct yaml *root = reader->document.root;
    int result = read_version(reader, root);
    reader->key = "a preset";
    result = result ?: read_keys(reader, root, preset_keys, preset);
    preset->rules = policy_rules(reader->data, &preset->rule_count);
    preset->only_restricts = !preset->hosts.count && !preset->hidden_files.count;
    return result;
}

static int read_file(struct loader *loader, struct preset *preset, struct error *err)
{
    autobuffer struct buffer text = {0};
    int result = loader_read(loader, preset->file, DOCUMENT_SIZE_MAX, &text);
    if (result == -ESPIPE)
        return error_set(err, EINVAL, "cannot read the preset %s: it is not a regular file",
                         preset->file);
    if (result < 0 && result != -EFBIG)
        return error_system(err, result, "cannot read the preset %s", preset->file);
    struct yaml_reader reader = {.err = err, .loader = loader, .data = loader->data};
    result = document_parse(&reader.document, preset->file, text.data, text.length, err)
                 ?: read_preset(&reader, preset);
    document_free(&reader.document);
    loader->arena.failed |= result == -ENOMEM;
    return result;
}

struct preset *preset_load(const char *name, struct error *err)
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
        result = read_file(&loader, &preset, err);
    }
    struct policy *memory = loader_end(&loader, result, err);
    if (!memory || !loaded)
        return NULL;
    *loaded = (struct loaded_preset){preset, memory};
    return &loaded->public;
}

void preset_free(struct preset *preset)
{
    if (preset)
        policy_unref(container_of(preset, struct loaded_preset, public)->memory);
}
