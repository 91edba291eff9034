#include "policy/compose/effective.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "policy/parse/allow.h"
#include "policy/preset/resolve.h"
#include "policy/private.h"

#define BUILT_IN "built-in"

struct listing {
    const struct policy *policy;
    json_t *items;
    bool failed;
};

bool effective_add(json_t *items, const char *key, const char *value, const char *from,
                   unsigned line)
{
    return value &&
           json_array_append_new(items, json_pack("{so so so so}", "key", json_text(key), "value",
                                                  json_text(value), "from", json_text(from), "line",
                                                  line ? json_integer(line) : json_null())) == 0;
}

/* Without `from`, a line is one of the policy file, and no line means sbxfs itself. */
static void add(struct listing *listing, const char *key, const char *value, const char *from,
                unsigned line)
{
    from = from ?: line ? listing->policy->origin : BUILT_IN;
    listing->failed |= !key || !effective_add(listing->items, key, value, from, line);
}

static void add_mount(struct listing *listing, const struct policy_mount *mount)
{
    static const char *const types[] = {[MOUNT_MEMORY] = "memory", [MOUNT_PRIVATE] = "private"};
    autobuffer struct buffer text = {0};
    buffer_printf(&text, "%s: {%s: %s, access: %s", mount->path, mount->source ? "source" : "type",
                  mount->source ?: types[mount->type], access_name(mount->access));
    if (mount->size)
        buffer_printf(&text, ", size: %" PRIu64, mount->size);
    buffer_printf(&text, "%s%s%s", mount->source && !mount->draft ? ", draft: false" : "",
                  mount->checked  ? ", io: checked"
                  : mount->cached ? ", io: cached"
                  : mount->direct ? ", io: direct"
                                  : "",
                  mount->uncached ? ", cache: none" : "");
    if (mount->protects_secrets || mount->protects_git)
        buffer_printf(&text, ", protect: [%s]",
                      !mount->protects_git      ? "secrets"
                      : mount->protects_secrets ? "secrets, git"
                                                : "git");
    buffer_puts(&text, "}");
    add(listing, "mount", text.failed ? NULL : text.data, NULL, mount->line);
}

static void add_rule(struct listing *listing, const struct policy_rule *rule)
{
    const char *level = rule_level_name(rule->level);
    if (rule->list == LIST_SHOWN) {
        add(listing, "show", rule->pattern + 1, rule->origin, rule->line);
        return;
    }
    autofree char *key = rule->scope
                             ? text_format("profiles.%s.rules.%s",
                                           listing->policy->profiles[rule->scope - 1].name, level)
                             : text_format("rules.%s", level);
    add(listing, key, rule->pattern, rule->origin, rule->line);
}

/* A path that is merely immovable is left out: there are many, and they follow from the rest. */
static void add_protections(struct listing *listing)
{
    autojson json_t *seen = json_object();
    size_t count;
    for (const struct protection *each = policy_protections(policy_data(listing->policy), &count);
         count--; each++) {
        if (each->level == VERDICT_WRITE)
            continue;
        autofree char *key = text_format("protect.%s", rule_level_name(each->level));
        autofree char *value = text_format("%s%s%s%s (%s)", each->path, each->prefix ? "/" : "",
                                           each->prefix ?: "", each->prefix ? "*" : "", each->what);
        if (value && json_object_get(seen, value))
            continue;
        listing->failed |= json_object_set_new_nocheck(seen, value, json_null()) < 0;
        add(listing, key, value, NULL, 0);
    }
}

/* What the presets give on this machine. Their hidden files are among the protections. */
static void add_presets(struct listing *listing)
{
    const struct policy *policy = listing->policy;
    const char *untrusted[POLICY_MOUNT_MAX + 1];
    size_t count = 0;
    if (*policy_data(policy)->state_root)
        untrusted[count++] = policy_data(policy)->state_root;
    for (size_t i = 0; i < policy->mount_count; i++)
        if (policy->mounts[i].source)
            untrusted[count++] = policy->mounts[i].source;
    struct error err;
    autoitems struct preset_items found = {0};
    if (preset_resolve(policy->presets, (struct policy_strings){untrusted, count}, &found, &err) <
        0) {
        add(listing, "preset.error", err.message, NULL, 0);
        return;
    }
    for (size_t i = 0; i < found.count; i++) {
        const struct preset_item *item = &found.items[i];
        autofree char *key = text_format("preset.%s", preset_item_kind_name(item->kind));
        autofree char *value = preset_item_describe(item);
        if (item->kind != PRESET_HIDE)
            add(listing, key, value, item->file, item->line);
    }
}

/* Those that the settings do not show. */
static void add_preset_credentials(struct listing *listing, const char *name)
{
    const struct policy *policy = listing->policy;
    struct error ignored;
    autopreset struct preset *preset = preset_load(name, &ignored);
    for (size_t i = 0; preset && i < preset->credentials.count; i++) {
        const struct policy_credential *each = &preset->credentials.items[i];
        autofree char *value = text_format("%s: %s%s as %s%s%s", each->name, each->file ? "" : "$",
                                           each->file ?: each->from_env, each->env,
                                           each->via.url ? ", via " : "", each->via.url ?: "");
        for (size_t j = 0; j < policy->credential_count; j++)
            if (credential_equal(each, &policy->credentials[j]))
                add(listing, "preset.credential", value, preset->file, 0);
    }
}

json_t *policy_effective(const struct policy *policy)
{
    const struct policy_data *data = policy_data(policy);
    autojson json_t *items = json_array();
    struct listing listing = {policy, items};
    for (size_t i = 0; i < policy->mount_count; i++)
        add_mount(&listing, &policy->mounts[i]);
    const struct policy_setting *settings = (const void *)data->settings.data;
    bool has_network = false;
    for (size_t i = 0; i < data->settings.length / sizeof *settings; i++) {
        has_network |= text_ends_with(settings[i].key, "network");
        add(&listing, settings[i].key, settings[i].value, settings[i].file, settings[i].line);
    }
    for (size_t i = 0; i < policy->profile_count; i++)
        has_network |= policy->profiles[i].network.asks;
    if (!has_network)
        add(&listing, "network", "none", NULL, 0);
    size_t count;
    for (const struct policy_rule *rule = policy_rules(data, &count); count--; rule++)
        add_rule(&listing, rule);
    add_presets(&listing);
    for (size_t i = 0; i < policy->presets.count; i++)
        add_preset_credentials(&listing, policy->presets.items[i]);
    add_protections(&listing);
    for (size_t i = 0; i < policy->placeholder_count; i++)
        if (!policy->placeholders[i].is_dir)
            add(&listing, "placeholder", policy->placeholders[i].path, NULL, 0);
    return listing.failed ? NULL : json_incref(items);
}
