#include "policy/compose/overlay.h"

#include <string.h>

#include "base/hash.h"
#include "base/path.h"
#include "policy/builtin/placeholder.h"
#include "policy/builtin/repositories.h"
#include "policy/compose/presets.h"

static int add_patterns(struct policy_data *data, struct policy_strings patterns, unsigned list,
                        const char *flag, struct error *err)
{
    if (patterns.count > POLICY_PATTERN_MAX)
        return error_code(err, "invalid_request", "more than %d of %s", POLICY_PATTERN_MAX, flag);
    const struct policy_rule rule = {.level = VERDICT_HIDE, .list = list, .origin = flag};
    for (size_t i = 0; i < patterns.count; i++) {
        const char *problem = rule_problem(patterns.items[i], list);
        if (problem)
            return error_code(err, "invalid_request", "%s %.200s: %s", flag, patterns.items[i],
                              problem);
        policy_add_rule(data, rule, patterns.items[i]);
    }
    return 0;
}

static bool overlap(const char *a, const char *b)
{
    return b && (path_below(a, b) || path_below(b, a));
}

static bool is_served(const struct policy *policy, struct policy_strings extras, const char *path)
{
    bool found = false;
    for (size_t i = 0; i < policy->mount_count; i++)
        found |= overlap(path, policy->mounts[i].source);
    for (size_t i = 0; i < policy->extra_count; i++)
        found |= overlap(path, policy->extras[i].source);
    for (size_t i = 0; i < extras.count; i++)
        found |= overlap(path, extras.items[i]);
    return found;
}

/* Gives `part` what `data` has gained. It points into `data`. */
static void take_additions(struct policy_data *part, const struct policy_data *data,
                           const struct overlay_flags *flags, size_t old_rules,
                           size_t old_protections, unsigned first_list)
{
    size_t count;
    const struct policy_rule *rules = policy_rules(data, &count);
    for (size_t i = old_rules; i < count; i++) {
        struct policy_rule rule = rules[i];
        rule.list -= rule.list >= first_list ? first_list - LIST_ADDED : 0;
        buffer_append(&part->rules, &rule, sizeof rule);
    }
    /* A toolchain's token seldom lies where the daemon serves, and then it needs no overlay. */
    const struct protection *protections = policy_protections(data, &count);
    for (size_t i = old_protections; i < count; i++)
        if (is_served(&data->public, flags->extras, protections[i].path))
            buffer_append(&part->protections, &protections[i], sizeof *protections);
}

static int make(struct loader *loader, struct policy_data *part, const struct overlay_flags *flags,
                struct error *err)
{
    struct policy_data *data = loader->data;
    size_t old_rules, old_protections;
    policy_rules(data, &old_rules);
    policy_protections(data, &old_protections);
    unsigned first_list = policy_new_list(data);
    int result = add_patterns(data, flags->hide, first_list, "--hide", err)
                     ?: add_patterns(data, flags->show, LIST_SHOWN, "--show", err);
    for (size_t i = 0; i < flags->presets.count && result == 0; i++)
        result = presets_add(loader, flags->presets.items[i], false, err);
    if (result < 0)
        return result;
    protect_link_targets(loader, old_rules);
    take_additions(part, data, flags, old_rules, old_protections, first_list);
    if (part->rules.length == 0)
        return 0;
    size_t old_placeholders = data->public.placeholder_count;
    if ((result = repositories_find_placeholders(loader, err)) < 0)
        return result;
    part->public.placeholders = data->public.placeholders;
    part->public.placeholder_count = data->public.placeholder_count;
    if (data->public.placeholder_count >= POLICY_PATTERN_MAX &&
        old_placeholders < POLICY_PATTERN_MAX)
        return error_set(err, E2BIG,
                         "these flags hide %d or more files that git tracks, and git would take "
                         "the rest for deleted; leave them out with git sparse-checkout instead",
                         POLICY_PATTERN_MAX);
    return 0;
}

int overlay_make(struct policy *policy, const struct overlay_flags *flags, struct buffer *out,
                 uint64_t *id, struct error *err)
{
    struct policy_data *part = policy_data_new();
    struct loader loader = {policy_data(policy_ref(policy))};
    int result = part ? make(&loader, part, flags, err) : -ENOMEM;
    autobuffer struct buffer identity = {0};
    if (result == 0 && (part->rules.length || part->protections.length)) {
        policy_encode_overlay(part, out);
        part->public.placeholder_count = 0;
        policy_encode_overlay(part, &identity);
        *id = hash_stable(identity.data, identity.length);
    }
    loader.arena.failed |= !part || policy_data_failed(part) || out->failed || identity.failed;
    policy_unref(part ? &part->public : NULL);
    struct policy *same = loader_end(&loader, result, err);
    policy_unref(same);
    return same ? 0 : error_value(err->number);
}

/* Each of the policy's and the overlay's placeholders stays only if its path is hidden now. */
static int merge_placeholders(struct policy_data *data, const struct policy *part)
{
    const struct automaton *automaton = policy_automaton(data);
    const struct policy *both[] = {&data->public, part};
    autobuffer struct buffer kept = {0};
    for (size_t i = 0; automaton && i < ARRAY_SIZE(both); i++) {
        for (size_t j = 0; j < both[i]->placeholder_count; j++) {
            struct policy_placeholder each = both[i]->placeholders[j];
            int is_hidden = placeholder_is_hidden(&data->public, automaton, &each);
            if (is_hidden < 0)
                return is_hidden;
            if (is_hidden)
                buffer_append(&kept, &each, sizeof each);
        }
    }
    placeholder_set(data, &kept);
    return automaton && !policy_data_failed(data) ? 0 : -ENOMEM;
}

static int apply(struct policy_data *data, const void *overlay, size_t length, struct error *err)
{
    const struct policy before = data->public;
    size_t old_rules, count;
    policy_rules(data, &old_rules);
    unsigned first_list = policy_new_list(data);
    int result = policy_restore_overlay(data, overlay, length, err);
    if (result < 0)
        return result;
    struct policy_rule *rules = (struct policy_rule *)policy_rules(data, &count);
    for (size_t i = old_rules; i < count; i++)
        rules[i].list += rules[i].list >= LIST_ADDED ? first_list - LIST_ADDED : 0;
    result = merge_placeholders(data, &before);
    return result < 0 ? error_system(err, result, "cannot apply the session's rules") : 0;
}

struct policy *overlay_apply(struct policy *policy, const void *overlay, size_t length,
                             struct error *err)
{
    if (length == 0)
        return policy_ref(policy);
    autobuffer struct buffer snapshot = {0};
    if (policy_snapshot(policy, &snapshot) < 0) {
        error_fill_system(err, ENOMEM, "cannot apply the session's rules");
        return NULL;
    }
    struct policy *copy = policy_restore(snapshot.data, snapshot.length, err);
    if (copy && apply(policy_data(copy), overlay, length, err) < 0)
        policy_unref(steal_pointer(&copy));
    return copy;
}
