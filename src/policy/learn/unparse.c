#include "policy/learn/unparse.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

#include "policy/parse/pattern.h"
#include "policy/parse/reader.h"

/* Takes over `value`, and leaves it out if it is empty. */
static bool put(json_t *object, const char *key, json_t *value)
{
    autojson json_t *owned = value;
    bool empty = (json_is_array(value) || json_is_object(value)) &&
                 json_array_size(value) + json_object_size(value) == 0;
    return empty || json_object_set(object, key, value) == 0;
}

static bool add_pattern(json_t *rules, enum verdict_level level, const char *pattern)
{
    const char *key = rule_level_name(level);
    if (!json_object_get(rules, key))
        json_object_set_new(rules, key, json_array());
    return json_array_append_new(json_object_get(rules, key), json_text(pattern)) == 0;
}

static bool is_owners(const struct policy *policy, const struct policy_rule *rule)
{
    return rule->list == LIST_PROFILE ||
           (rule->list >= LIST_ADDED && rule->origin &&
            (*rule->origin == '-' || strcmp(rule->origin, policy->config ?: "") == 0));
}

/* Several lists become one. An exception stays only if it cannot lift a rule of another. */
static json_t *rules_of(const struct policy *policy, unsigned scope)
{
    autojson json_t *rules = json_object();
    size_t count;
    const struct policy_rule *all = policy_rules(policy_data(policy), &count);
    const struct policy_rule *first = NULL;
    for (const struct policy_rule *rule = all; rule < all + count; rule++) {
        if (rule->scope != scope || !is_owners(policy, rule))
            continue;
        first = first ?: rule;
        if ((*rule->pattern != '!' || rule->list == first->list) &&
            !add_pattern(rules, rule->level, rule->pattern))
            return NULL;
    }
    return json_incref(rules);
}

static json_t *strings_of(struct policy_strings strings)
{
    return json_text_array(strings.items, strings.count);
}

static json_t *env_of(const struct policy_profile *profile)
{
    autojson json_t *env = json_object(), *set = json_object();
    bool good = true;
    for (size_t i = 0; good && i < profile->env_set.count; i++) {
        const char *setting = profile->env_set.items[i];
        size_t length = strcspn(setting, "=");
        good = json_object_setn_new(set, setting, length, json_text(setting + length + 1)) == 0;
    }
    good = good && put(env, "pass", strings_of(profile->env_pass)) &&
           put(env, "set", json_incref(set));
    return good ? json_incref(env) : NULL;
}

struct limit_unit {
    uint64_t size;
    const char *suffix;
};

static json_t *limits_of(const struct policy_limits *given)
{
    static const struct limit_unit counts[] = {{1, ""}};
    static const struct limit_unit sizes[] = {
        {1 << 30, "G"}, {1 << 20, "M"}, {1 << 10, "K"}, {1, ""}};
    static const struct limit_unit times[] = {{3600000, "h"}, {60000, "m"}, {1000, "s"}, {1, "ms"}};
    autojson json_t *limits = json_object();
    for (const struct yaml_key *key = limit_keys; key->name; key++) {
        uint64_t value = *(const uint64_t *)(const void *)((const char *)given + key->offset);
        const struct limit_unit *unit = key->read == read_size       ? sizes
                                        : key->read == read_duration ? times
                                                                     : counts;
        while (value % unit->size)
            unit++;
        uint64_t number = value / unit->size;
        if (number && !put(limits, key->name,
                           *unit->suffix ? json_sprintf("%" PRIu64 "%s", number, unit->suffix)
                                         : json_integer((json_int_t)number)))
            return NULL;
    }
    return json_incref(limits);
}

json_t *unparse_profile(const struct policy *policy, const struct policy_profile *profile)
{
    autojson json_t *object = json_object();
    bool good =
        put(object, "rules", rules_of(policy, 1 + (unsigned)(profile - policy->profiles))) &&
        (!profile->draft || put(object, profile->pin ? "pin" : "draft", json_true())) &&
        (!profile->user || put(object, "user", json_text(profile->user))) &&
        put(object, "env", env_of(profile)) &&
        put(object, "publish", strings_of(profile->publish)) &&
        put(object, "quiet-hosts", strings_of(profile->network.quiet)) &&
        put(object, "sockets", strings_of(profile->sockets)) &&
        (!profile->ssh_agent || put(object, "ssh-agent", json_true())) &&
        put(object, "credentials", strings_of(profile->credentials)) &&
        put(object, "limits", limits_of(&profile->limits));
    return good ? json_incref(object) : NULL;
}

static json_t *credentials_of(const struct policy *policy)
{
    autojson json_t *all = json_object();
    for (size_t i = 0; i < policy->credential_count; i++) {
        const struct policy_credential *each = &policy->credentials[i];
        autojson json_t *one = json_pack("{so ss}", each->file ? "file" : "from-env",
                                         json_text(each->file ?: each->from_env), "env", each->env);
        if ((each->via.url && !put(one, "via",
                                   json_pack("{ss ss ss}", "url", each->via.url, "header",
                                             each->via.header, "url-env", each->via.url_env))) ||
            !put(all, each->name, json_incref(one)))
            return NULL;
    }
    return json_incref(all);
}

json_t *unparse_builtin(const struct policy *policy)
{
    autojson json_t *document = json_object(), *mounts = json_object(), *shown = json_array();
    bool good = true;
    for (size_t i = 0; good && i < policy->mount_count; i++) {
        autofree char *path = text_escape(policy->mounts[i].path);
        good = path && put(mounts, path,
                           json_pack("{ss ss s[ss]}", "source", path, "access", "write", "protect",
                                     "secrets", "git"));
    }
    size_t count;
    for (const struct policy_rule *rule = policy_rules(policy_data(policy), &count); count--;
         rule++)
        if (rule->list == LIST_SHOWN)
            good &= json_array_append_new(shown, json_text(rule->pattern + 1)) == 0;
    good = good && put(document, "extends", strings_of(policy->presets)) &&
           put(document, "mounts", json_incref(mounts)) &&
           put(document, "rules", rules_of(policy, 0)) &&
           put(document, "show", json_incref(shown)) &&
           put(document, "credentials", credentials_of(policy));
    return good ? json_incref(document) : NULL;
}

/* Whether no reader of YAML could take it for a number, a truth value or nothing. */
static bool reads_as_text(const char *text)
{
    static const char *const words[] = {"", "~", "null", "true", "false", "yes", "no", "on", "off"};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return false;
    char *end;
    strtod(text, &end);
    return *end && !strpbrk(text, "\r\n");
}

static bool emit_scalar(yaml_emitter_t *emitter, const char *text, bool plain)
{
    yaml_event_t event;
    return yaml_scalar_event_initialize(&event, NULL, NULL, (const yaml_char_t *)text, -1, 1, 1,
                                        plain ? YAML_ANY_SCALAR_STYLE
                                              : YAML_DOUBLE_QUOTED_SCALAR_STYLE) &&
           yaml_emitter_emit(emitter, &event);
}

static bool emit(yaml_emitter_t *emitter, json_t *value)
{
    yaml_event_t event;
    bool good;
    if (json_is_string(value))
        return emit_scalar(emitter, json_string_value(value),
                           reads_as_text(json_string_value(value)));
    if (json_is_array(value)) {
        good =
            yaml_sequence_start_event_initialize(&event, NULL, NULL, 1, YAML_ANY_SEQUENCE_STYLE) &&
            yaml_emitter_emit(emitter, &event);
        for (size_t i = 0; good && i < json_array_size(value); i++)
            good = emit(emitter, json_array_get(value, i));
        return good && yaml_sequence_end_event_initialize(&event) &&
               yaml_emitter_emit(emitter, &event);
    }
    if (!json_is_object(value)) {
        autofree char *text = json_dumps(value, JSON_ENCODE_ANY);
        return text && emit_scalar(emitter, text, true);
    }
    good = yaml_mapping_start_event_initialize(&event, NULL, NULL, 1, YAML_ANY_MAPPING_STYLE) &&
           yaml_emitter_emit(emitter, &event);
    for (void *at = json_object_iter(value); good && at; at = json_object_iter_next(value, at))
        good = emit_scalar(emitter, json_object_iter_key(at),
                           reads_as_text(json_object_iter_key(at))) &&
               emit(emitter, json_object_iter_value(at));
    return good && yaml_mapping_end_event_initialize(&event) && yaml_emitter_emit(emitter, &event);
}

/* libyaml escapes control characters, but not those that reorder a line. */
static bool is_harmless(const json_t *value)
{
    autofree char *text = json_dumps(value, JSON_COMPACT);
    autofree char *escaped = text ? text_escape(text) : NULL;
    return escaped && strcmp(text, escaped) == 0;
}

int unparse_yaml(json_t *value, FILE *out)
{
    yaml_emitter_t emitter;
    yaml_event_t event;
    if (!yaml_emitter_initialize(&emitter))
        return -ENOMEM;
    yaml_emitter_set_output_file(&emitter, out);
    yaml_emitter_set_width(&emitter, -1);
    yaml_emitter_set_unicode(&emitter, is_harmless(value));
    bool good = yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING) &&
                yaml_emitter_emit(&emitter, &event) &&
                yaml_document_start_event_initialize(&event, NULL, NULL, NULL, 1) &&
                yaml_emitter_emit(&emitter, &event) && emit(&emitter, value) &&
                yaml_document_end_event_initialize(&event, 1) &&
                yaml_emitter_emit(&emitter, &event);
    int result = good ? 0 : emitter.error == YAML_WRITER_ERROR ? -EIO : -ENOMEM;
    yaml_emitter_delete(&emitter);
    return result;
}
