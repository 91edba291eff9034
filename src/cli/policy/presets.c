#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "cli/commands.h"
#include "cli/workspace/output.h"
#include "ipc/workspace.h"
#include "policy/parse/document.h"
#include "policy/preset/resolve.h"

static json_t *describe(const struct preset *preset)
{
    return json_pack("{ss so so sb}", "name", preset->name, "summary", json_text(preset->summary),
                     "file", json_text(preset->file), "shipped", preset->is_shipped);
}

/* One preset's error does not keep the others from being listed. */
static int list(bool as_json)
{
    AUTO(arena_free) struct arena arena = {0};
    struct policy_strings names = preset_names(&arena);
    autojson json_t *all = json_array();
    int width = 0, code = 0;
    for (size_t i = 0; i < names.count; i++)
        width = (int)strlen(names.items[i]) > width ? (int)strlen(names.items[i]) : width;
    struct error err;
    for (size_t i = 0; i < names.count; i++) {
        autopreset struct preset *preset = preset_load(names.items[i], &err);
        if (!preset)
            code = command_fail(&err);
        else if (as_json)
            arena.failed |= json_array_append_new(all, describe(preset)) < 0;
        else
            output_line("%-*s  %s%s", width, preset->name, preset->summary,
                        preset->is_shipped ? ""
                        : *preset->summary ? " (your own)"
                                           : "(your own)");
    }
    autojson json_t *object = json_pack("{sO}", "presets", all);
    if (arena.failed || !object) {
        error_fill_system(&err, ENOMEM, "cannot list the presets");
        return command_fail(&err);
    }
    if (as_json)
        output_json(object);
    return code;
}

/* As for a run in this directory under the built-in policy. */
static int resolve(const char *name, struct preset_items *out, struct error *err)
{
    autofree char *project = policy_builtin_root(".", NULL);
    autofree char *state = workspace_state_root(err);
    const char *untrusted[2];
    size_t count = 0;
    if (project)
        untrusted[count++] = project;
    if (state)
        untrusted[count++] = state;
    return preset_resolve((struct policy_strings){&name, 1},
                          (struct policy_strings){untrusted, count}, out, err);
}

static int print_json(const struct preset *preset, const struct preset_items *found)
{
    autojson json_t *object = describe(preset), *items = json_array(), *rules = json_array();
    int result = 0;
    for (const struct preset_item *item = found->items; item < found->items + found->count; item++)
        result |= json_array_append_new(
            items, json_pack("{ss so so si}", "kind", preset_item_kind_name(item->kind), "text",
                             json_text(item->text), "detail", json_text(item->detail), "line",
                             (int)item->line));
    for (size_t i = 0; i < preset->rule_count; i++)
        result |= json_array_append_new(
            rules,
            json_pack("{ss so si}", "kind", rule_level_name(preset->rules[i].level), "pattern",
                      json_text(preset->rules[i].pattern), "line", (int)preset->rules[i].line));
    if (result < 0 || json_object_set(object, "items", items) < 0 ||
        json_object_set(object, "rules", rules) < 0)
        return -ENOMEM;
    output_json(object);
    return 0;
}

/* What is added to the file is comments, so that the output can start a preset of one's own. */
static int print_text(const struct preset *preset, const struct preset_items *found)
{
    autobuffer struct buffer text = {0};
    int result = file_read(AT_FDCWD, preset->file, DOCUMENT_SIZE_MAX, &text);
    if (result < 0)
        return result;
    output_line("# %s", preset->file);
    char *rest = text.data;
    if (rest && text_starts_with(rest, "\xef\xbb\xbf"))
        rest += 3;
    for (char *line; (line = strsep(&rest, "\n")) && (*line || rest);)
        output_line("%.*s", (int)strlen(line) - text_ends_with(line, "\r"), line);
    if (!preset->only_restricts)
        puts("\n# On this machine, besides the system's directories:");
    for (const struct preset_item *item = found->items; item < found->items + found->count;
         item++) {
        if (item->kind > PRESET_SKIP || (item->kind == PRESET_HIDE && access(item->text, F_OK) < 0))
            continue;
        autofree char *line = preset_item_describe(item);
        if (!line)
            return -ENOMEM;
        output_line("#   %s %s", preset_item_kind_name(item->kind), line);
    }
    return 0;
}

static int presets_main(const struct arguments *args)
{
    bool as_json = arguments_get(args, "json");
    if (!args->operand_count)
        return list(as_json);
    struct error err;
    autopreset struct preset *preset = preset_load(args->operands[0], &err);
    autoitems struct preset_items found = {0};
    if (!preset || resolve(preset->name, &found, &err) < 0)
        return command_fail(&err);
    int result = (as_json ? print_json : print_text)(preset, &found);
    if (result == 0)
        return 0;
    error_fill_system(&err, result, "cannot print %s", preset->file);
    return command_fail(&err);
}

const struct command presets_command = {
    .name = "presets",
    .operands = "[NAME]",
    .summary = "list the presets, or print one and what it finds on this machine",
    .details = "A preset gives a sandbox a toolchain: sbxfs run --with NAME. See sbxfs-presets(7).",
    .flags = (const struct flag[]){FLAG_JSON, {NULL}},
    .max_operands = 1,
    .main = presets_main,
};
