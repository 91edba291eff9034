#include "policy/compose/presets.h"

#include <string.h>

#include "policy/parse/credentials.h"
#include "policy/preset.h"

static bool has_rules_of(const struct policy_data *data, const char *file)
{
    size_t count;
    for (const struct policy_rule *rule = policy_rules(data, &count); count--; rule++)
        if (rule->origin && strcmp(rule->origin, file) == 0)
            return true;
    return false;
}

static void add_rules(struct policy_data *data, const struct preset *preset, unsigned list)
{
    const char *origin = arena_text(&data->arena, preset->file);
    for (size_t i = 0; i < preset->rule_count; i++) {
        struct policy_rule rule = preset->rules[i];
        rule.pattern = arena_text(&data->arena, rule.pattern);
        rule.list = list;
        rule.origin = origin;
        rule.showable = rule.level == VERDICT_HIDE && strcmp(preset->name, "secrets") == 0;
        if (rule.pattern)
            buffer_append(&data->rules, &rule, sizeof rule);
    }
}

int presets_add(struct loader *loader, const char *name, bool only_restrictions, struct error *err)
{
    struct policy_data *data = loader->data;
    struct policy_strings *names = &data->public.presets;
    if (policy_strings_have(*names, name))
        return 0;
    autopreset struct preset *preset = preset_load(name, err);
    if (!preset)
        return error_value(err->number);
    if (++loader->preset_count > POLICY_PRESET_MAX)
        return error_set(err, E2BIG, "more than %d presets", POLICY_PRESET_MAX);
    loader_watch(loader, preset->file);
    if (!has_rules_of(data, preset->file))
        add_rules(data, preset, policy_new_list(data));
    for (size_t i = 0; i < preset->hidden_files.count; i++)
        loader_protect(loader, preset->hidden_files.items[i], VERDICT_HIDE,
                       "a file that a preset hides");
    if (only_restrictions) {
        credentials_protect(loader, preset->credentials);
    } else {
        credentials_add(loader, preset->credentials, true);
        const char *copy = arena_text(&data->arena, name);
        policy_strings_append(&data->arena, names, (struct policy_strings){&copy, 1});
    }
    return data->arena.failed ? error_system(err, ENOMEM, "cannot add the preset %s", name) : 0;
}
