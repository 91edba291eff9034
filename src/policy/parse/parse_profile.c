/* The rules and profiles of a policy file. */
#include <pwd.h>
#include <string.h>
#include <strings.h>

#include "base/number.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/parse/allow.h"
#include "policy/parse/network.h"
#include "policy/parse/pattern.h"
#include "policy/parse/reader.h"

enum {
    PROFILE_MAX = 1024,
};

static int read_pattern(struct yaml_reader *reader, const struct yaml *value,
                        struct policy_rule rule)
{
    const char *pattern;
    int result = read_expanded(reader, value, true, &pattern);
    if (result < 0)
        return result;
    const char *problem = rule_problem(pattern, rule.list);
    if (problem)
        return reader_fail(reader, value, "bad pattern \"%.200s\": %s", value->text, problem);
    if (++reader->patterns > POLICY_PATTERN_MAX)
        return reader_fail(reader, value, "more than %d patterns", POLICY_PATTERN_MAX);
    rule.line = value->line;
    rule.origin = reader->origin;
    policy_add_rule(reader->data, rule, pattern);
    return reader->data->arena.failed ? -ENOMEM : 0;
}

static int read_list(struct yaml_reader *reader, const struct yaml *value, struct policy_rule model)
{
    const struct yaml *const *items;
    size_t count;
    int result = read_items(reader, &value, &items, &count);
    for (size_t i = 0; i < count && result == 0; i++)
        result = read_pattern(reader, items[i], model);
    return result;
}

static int read_patterns(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    return read_list(reader, value,
                     (struct policy_rule){.level = *(enum verdict_level *)field,
                                          .list = reader->scope ? LIST_PROFILE : reader->list,
                                          .scope = reader->scope});
}

int read_shown(struct yaml_reader *reader, const struct yaml *value, void *field UNUSED)
{
    return read_list(reader, value,
                     (struct policy_rule){.level = VERDICT_HIDE, .list = LIST_SHOWN});
}

struct levels {
    enum verdict_level hide, deny, read_only, ask;
};

static const struct yaml_key rule_keys[] = {
    {"hide", read_patterns, offsetof(struct levels, hide)},
    {"deny", read_patterns, offsetof(struct levels, deny)},
    {"read-only", read_patterns, offsetof(struct levels, read_only)},
    {"ask", read_patterns, offsetof(struct levels, ask)},
    {NULL},
};

int read_rules(struct yaml_reader *reader, const struct yaml *value, void *field UNUSED)
{
    struct levels levels = {VERDICT_HIDE, VERDICT_DENY, VERDICT_READ, VERDICT_ASK};
    return read_keys(reader, value, rule_keys, &levels);
}

/* `access` is NULL in a list of paths. */
static int read_entry(struct yaml_reader *reader, const struct yaml *path,
                      const struct yaml *access, struct policy_allow *entry)
{
    *entry = (struct policy_allow){.access = ACCESS_WRITE, .line = path->line};
    reader->key = "allow";
    int result = read_workspace_path(reader, path, &entry->path);
    if (result < 0)
        return result;
    if (!access && (text_ends_with(entry->path, "=read") || text_ends_with(entry->path, "=write")))
        return reader_fail(reader, path, "in a policy, give access as in allow: {/path: read}");
    struct error cause;
    if (allow_check(&reader->data->public, entry, 1, &cause) < 0)
        return reader_fail(reader, path, "%s", cause.message);
    if (!access)
        return 0;
    reader->key = "access";
    int index = read_word(reader, access, (const char *const[]){"list", "read", "write", NULL});
    entry->access = index < 0 ? ACCESS_NONE : (enum access)index;
    return index < 0 ? index : 0;
}

static int read_allow(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    struct policy_profile *profile = field;
    bool is_map = value->type == YAML_MAP;
    const struct yaml *const *items = value->items;
    size_t count = value->count / 2;
    int result = is_map ? 0 : read_items(reader, &value, &items, &count);
    if (count > POLICY_ALLOW_MAX)
        return reader_fail(reader, value, "more than %d allowed paths", POLICY_ALLOW_MAX);
    struct policy_allow *entries = arena_array(&reader->data->arena, count, sizeof *entries);
    if (!entries)
        return -ENOMEM;
    for (size_t i = 0; i < count && result == 0; i++)
        result = is_map ? read_entry(reader, items[2 * i], items[2 * i + 1], &entries[i])
                        : read_entry(reader, items[i], NULL, &entries[i]);
    profile->allows_all = false;
    profile->allow = entries;
    profile->allow_count = count;
    return result;
}

static int read_user(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    struct policy_profile *profile = field;
    int result = read_text(reader, value, &profile->user);
    if (result < 0)
        return result;
    struct passwd entry, *found = NULL;
    char room[16384];
    uint64_t number = 0;
    bool numeric = number_parse(profile->user, 10, (uid_t)-2, &number) == 0;
    if (numeric)
        getpwuid_r((uid_t)number, &entry, room, sizeof room, &found);
    else
        getpwnam_r(profile->user, &entry, room, sizeof room, &found);
    if (!found && !numeric)
        return reader_fail(reader, value, "this machine has no user \"%.200s\"", profile->user);
    profile->uid = found ? found->pw_uid : (uid_t)number;
    profile->gid = found ? found->pw_gid : (gid_t)number;
    return 0;
}

int read_assignments(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    size_t count = value->count / 2;
    int result = read_map(reader, value);
    const char **settings = arena_array(&reader->data->arena, count, sizeof *settings);
    for (size_t i = 0; settings && i < count && result == 0; i++) {
        const struct yaml *text = value->items[2 * i + 1];
        const char *name;
        if ((result = read_variable(reader, value->items[2 * i], &name)) < 0)
            return result;
        if (text->type != YAML_TEXT)
            return reader_fail(reader, text, "the value of %.200s must be text", name);
        settings[i] = arena_take(&reader->data->arena, text_format("%s=%s", name, text->text));
    }
    *(struct policy_strings *)field = (struct policy_strings){settings, count};
    return settings ? result : -ENOMEM;
}

const struct yaml_key env_keys[] = {
    {"pass", read_string_list, offsetof(struct policy_profile, env_pass), read_variable},
    {"set", read_assignments, offsetof(struct policy_profile, env_set)},
    {NULL},
};

static int read_host(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    struct host_pattern pattern;
    struct error cause;
    int result = read_text(reader, value, field);
    if (result == 0 && (!strcasecmp(value->text, "none") || !strcasecmp(value->text, "host")))
        return reader_fail(reader, value, "%s stands alone, as in network: %s", value->text,
                           value->text);
    if (result == 0 && host_pattern_parse(value->text, &pattern, &cause) < 0)
        return reader_fail(reader, value, "%s", cause.message);
    return result;
}

int read_network(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    struct policy_network *network = field;
    /* A bare word is a mode; anything else here is far more likely a slip than a host. */
    if (value->type == YAML_TEXT && !value->null && !strpbrk(value->text, ".:")) {
        int index = read_word(reader, value, (const char *const[]){"none", "host", NULL});
        network->mode = index == 1 ? NETWORK_HOST : NETWORK_NONE;
        return index;
    }
    int result = read_strings(reader, value, read_host, &network->hosts);
    network->mode = network->hosts.count ? NETWORK_LIST : NETWORK_NONE;
    return result;
}

int read_quiet_hosts(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    return read_strings(reader, value, read_host, field);
}

int reader_apply_ask_net(struct yaml_reader *reader, const struct yaml *map,
                         struct policy_network *network)
{
    if (network->asks && network->mode == NETWORK_HOST)
        return reader_fail(reader, reader_find(map, "ask-net"),
                           "ask-net needs a list of hosts or no `network`, and not network: host");
    if (network->asks)
        network->mode = NETWORK_LIST;
    return 0;
}

int read_socket(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    const char *path;
    int result = read_expanded(reader, value, false, &path);
    if (result < 0)
        return result;
    if (*path != '/')
        return reader_fail(reader, value,
                           "\"%.200s\" is relative; start a socket's path with / or ~/", path);
    *(const char **)field = arena_take(&reader->data->arena, path_normalize(path));
    return reader->data->arena.failed ? -ENOMEM : 0;
}

int read_port_pair(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    struct port_pair pair;
    struct error cause;
    int result = read_text(reader, value, field);
    if (result == 0 && port_pair_parse(value->text, &pair, &cause) < 0)
        return reader_fail(reader, value, "%s", cause.message);
    return result;
}

static int read_credential_name(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    const struct policy *policy = &reader->data->public;
    return read_reference(reader, value, "credential", policy->credentials,
                          policy->credential_count, sizeof *policy->credentials, field);
}

const struct yaml_key limit_keys[] = {
    {"timeout", read_duration, offsetof(struct policy_limits, timeout_ms)},
    {"memory", read_size, offsetof(struct policy_limits, memory)},
    {"processes", read_count, offsetof(struct policy_limits, processes)},
    {"disk", read_size, offsetof(struct policy_limits, disk)},
    {"output", read_size, offsetof(struct policy_limits, output)},
    {"file-size", read_size, offsetof(struct policy_limits, file_size)},
    {"run-files", read_count, offsetof(struct policy_limits, run_files)},
    {"run-size", read_size, offsetof(struct policy_limits, run_size)},
    {"audit", read_size, offsetof(struct policy_limits, audit)},
    {NULL},
};

static const struct yaml_key profile_keys[] = {
    {"allow", read_allow, 0},
    {"rules", read_rules, 0},
    {"exec", read_bool, offsetof(struct policy_profile, exec)},
    {"draft", read_bool, offsetof(struct policy_profile, draft)},
    {"pin", read_bool, offsetof(struct policy_profile, pin)},
    {"user", read_user, 0},
    {"env", read_mapping, 0, .keys = env_keys},
    {"network", read_network, offsetof(struct policy_profile, network)},
    {"ask-net", read_bool, offsetof(struct policy_profile, network.asks)},
    {"quiet-hosts", read_quiet_hosts, offsetof(struct policy_profile, network.quiet)},
    {"sockets", read_string_list, offsetof(struct policy_profile, sockets), read_socket},
    {"ssh-agent", read_bool, offsetof(struct policy_profile, ssh_agent)},
    {"publish", read_string_list, offsetof(struct policy_profile, publish), read_port_pair},
    {"credentials", read_string_list, offsetof(struct policy_profile, credentials),
     read_credential_name},
    {"limits", read_mapping, offsetof(struct policy_profile, limits), .keys = limit_keys},
    {NULL},
};

static int read_profile(struct yaml_reader *reader, const struct yaml *value,
                        struct policy_profile *profile)
{
    int result = read_keys(reader, value, profile_keys, profile)
                     ?: reader_apply_ask_net(reader, value, &profile->network);
    if (result < 0 || !profile->pin)
        return result;
    const struct yaml *draft = reader_find(value, "draft");
    if (draft && !profile->draft)
        return reader_fail(reader, draft, "only a draft can be pinned; remove draft or pin");
    profile->draft = true;
    return 0;
}

int read_profiles(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    struct policy *policy = field;
    size_t count = value->count / 2;
    int result = read_map(reader, value);
    if (result < 0)
        return result;
    if (count == 0)
        return reader_fail(reader, value, "profiles is empty; leave it out to allow every mount");
    if (count > PROFILE_MAX)
        return reader_fail(reader, value, "more than %d profiles", PROFILE_MAX);
    struct policy_profile *profiles = arena_array(&reader->data->arena, count, sizeof *profiles);
    const char **names = arena_array(&reader->data->arena, count, sizeof *names);
    if (!profiles || !names)
        return -ENOMEM;
    for (size_t i = 0; i < count && result == 0; i++) {
        const struct yaml *key = value->items[2 * i];
        profiles[i] = (struct policy_profile){
            .allows_all = true, .uid = geteuid(), .gid = getegid(), .line = key->line};
        reader->key = "a profile";
        reader->scope = 1 + i;
        result = read_name(reader, key, &profiles[i].name)
                     ?: read_profile(reader, value->items[2 * i + 1], &profiles[i]);
        names[i] = profiles[i].name;
    }
    policy->profiles = profiles;
    policy->profile_count = count;
    policy->boxes.profiles = (struct policy_strings){names, count};
    return result;
}
