#include "policy/compose/config.h"

#include <string.h>

#include "base/path.h"
#include "policy/compose/presets.h"
#include "policy/parse/credentials.h"
#include "policy/parse/pattern.h"
#include "policy/parse/reader.h"
#include "policy/preset.h"

enum {
    PROJECT_MAX = 1024,
    APPLYING_MAX = 32, /* of the projects, those that count for one directory */
};

/* The top level of the config, or one of its projects. */
struct config_section {
    const char *dir; /* the project's, or NULL */
    bool applies;    /* any other is only checked */
    bool widens;     /* it applies, and to the built-in policy itself */
    bool is_inner;   /* it lies in the project that is served, so its rules hold in `dir` */
    struct policy_profile profile;
};

static int read_each(struct yaml_reader *reader, const struct yaml *value, void *section)
{
    const struct yaml *const *items;
    size_t count;
    value_reader *read_item = reader->row->read_item;
    int result = read_items(reader, &value, &items, &count);
    for (size_t i = 0; i < count && result == 0; i++)
        result = read_item(reader, items[i], section);
    return result;
}

static int read_preset(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    const struct config_section *section = field;
    const char *name;
    struct error cause;
    int result = read_name(reader, value, &name);
    if (result == 0 && section->applies &&
        presets_add(reader->loader, name, !section->widens, &cause) < 0)
        return reader_fail(reader, value, "%s", cause.message);
    return result;
}

static int add_extra(struct yaml_reader *reader, const struct yaml *at, const char *path)
{
    struct policy *policy = &reader->data->public;
    struct arena *arena = &reader->data->arena;
    struct resolution resolved;
    int result = reader_find_on_host(reader, at, path, NULL, &resolved);
    if (result < 0)
        return result;
    if (resolved.type != S_IFDIR && resolved.type != S_IFREG)
        return reader_fail(reader, at, "%s is neither a directory nor a regular file",
                           resolved.end);
    if (strcmp(resolved.end, "/") == 0)
        return reader_fail(reader, at, "name the directories that commands need, and not /");
    if (policy->extra_count == POLICY_MOUNT_MAX)
        return reader_fail(reader, at, "more than %d paths to read or write", POLICY_MOUNT_MAX);
    struct policy_mount *extras = (struct policy_mount *)policy->extras
                                      ?: arena_array(arena, POLICY_MOUNT_MAX, sizeof *extras);
    if (!(policy->extras = extras))
        return -ENOMEM;
    extras[policy->extra_count++] = (struct policy_mount){
        .path = arena_take(arena, path_normalize(path)),
        .source = arena_text(arena, resolved.end),
        .source_is_file = resolved.type == S_IFREG,
        .access = strcmp(reader->key, "write") == 0 ? ACCESS_WRITE : ACCESS_READ,
        .line = at->line,
    };
    return arena->failed ? -ENOMEM : 0;
}

static int read_extra(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    const struct config_section *section = field;
    const char *path;
    int result = read_expanded(reader, value, false, &path);
    if (result < 0)
        return result;
    if (*path != '/' && !section->dir)
        return reader_fail(reader, value,
                           "\"%.200s\" is relative; outside `projects`, start a path with / or ~/",
                           path);
    return section->widens
               ? add_extra(reader, value, loader_join(reader->loader, section->dir, path))
               : 0;
}

/* Reads with `read`, and drops the rules that this adds unless `keeps`. */
static int try_rules(struct yaml_reader *reader, const struct yaml *value, value_reader *read,
                     bool keeps)
{
    size_t length = reader->data->rules.length, patterns = reader->patterns;
    int result = read(reader, value, NULL);
    if (!keeps) {
        buffer_truncate(&reader->data->rules, length);
        reader->patterns = patterns;
    }
    return result;
}

/* Makes the rules from the byte `start` on that can match at any depth match only in `dir`. */
static int anchor_rules(struct policy_data *data, size_t start, const char *dir)
{
    for (size_t at = start; at < data->rules.length; at += sizeof(struct policy_rule)) {
        struct policy_rule *rule = (void *)(data->rules.data + at);
        bool negated = *rule->pattern == '!';
        if (rule->pattern[negated] == '/')
            continue;
        struct buffer pattern = {0};
        buffer_puts(&pattern, negated ? "!" : "");
        pattern_quote(&pattern, dir);
        buffer_printf(&pattern, "/**/%s", rule->pattern + negated);
        const char *anchored = arena_take(&data->arena, buffer_steal(&pattern));
        if (!anchored)
            return -ENOMEM;
        /* One that has become too long stays as it is. */
        if (!pattern_problem(anchored))
            rule->pattern = anchored;
    }
    return 0;
}

static int read_section_rules(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    const struct config_section *section = field;
    reader->list = policy_new_list(reader->data);
    size_t start = reader->data->rules.length;
    int result = try_rules(reader, value, read_rules, section->applies || section->is_inner);
    return result == 0 && section->is_inner ? anchor_rules(reader->data, start, section->dir)
                                            : result;
}

static int read_section_shown(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    const struct config_section *section = field;
    return try_rules(reader, value, read_shown, section->widens);
}

/* The file of another project's credential is hidden too: --read may reach it. */
static int read_section_credentials(struct yaml_reader *reader, const struct yaml *value,
                                    void *field)
{
    const struct config_section *section = field;
    struct credential_list list;
    int result = read_credentials(reader, value, &list);
    if (result == 0 && section->widens)
        credentials_add(reader->loader, list, true);
    else if (result == 0)
        credentials_protect(reader->loader, list);
    return result;
}

/* The built-in policy's mounts are there by now. */
static int read_io(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    const struct config_section *section = field;
    int index = read_word(reader, value, (const char *const[]){"direct", "cached", NULL});
    if (index < 0 || !section->widens)
        return index;
    const struct policy *policy = &reader->data->public;
    for (size_t i = 0; i < policy->mount_count; i++) {
        struct policy_mount *mount = (struct policy_mount *)&policy->mounts[i];
        mount->direct = index == 0;
        mount->cached = index == 1;
    }
    settings_forget(reader->data, "io");
    return 0;
}

#define SECTION_KEYS                                                                               \
    {"with", read_each, 0, read_preset}, {"rules", read_section_rules, 0},                         \
        {"show", read_section_shown, 0}, {"read", read_each, 0, read_extra},                       \
        {"write", read_each, 0, read_extra}, {"credentials", read_section_credentials, 0},         \
        {"ask-net", read_bool, offsetof(struct config_section, profile.network.asks)},             \
        {"quiet-hosts", read_quiet_hosts, offsetof(struct config_section, profile.network.quiet)}, \
        {"sockets", read_string_list, offsetof(struct config_section, profile.sockets),            \
         read_socket},                                                                             \
        {"ssh-agent", read_bool, offsetof(struct config_section, profile.ssh_agent)},              \
        {"publish", read_string_list, offsetof(struct config_section, profile.publish),            \
         read_port_pair},                                                                          \
        {"io", read_io, 0},                                                                        \
        {"network", read_network, offsetof(struct config_section, profile.network)},               \
    {                                                                                              \
        "env", read_mapping, offsetof(struct config_section, profile), .keys = env_keys            \
    }

static const struct yaml_key project_keys[] = {SECTION_KEYS, {NULL}};
static const struct yaml_key top_keys[] = {{"version"}, SECTION_KEYS, {"projects"}, {NULL}};

/* A list of hosts adds to an earlier list. Any other network replaces that, and its `ask-net`. */
static void merge_network(struct policy_data *data, struct policy_network *to,
                          const struct policy_network *from, const struct yaml *map)
{
    bool is_replaced = reader_find(map, "network") && from->mode != NETWORK_LIST;
    policy_strings_append(&data->arena, &to->quiet, from->quiet);
    if (is_replaced || (from->mode == NETWORK_LIST && to->mode != NETWORK_LIST)) {
        *to = (struct policy_network){from->mode, .quiet = to->quiet};
        settings_forget(data, "network");
    }
    policy_strings_append(&data->arena, &to->hosts, from->hosts);
    if (is_replaced || reader_find(map, "ask-net")) {
        to->asks = from->asks;
        settings_forget(data, "ask-net");
    }
    if (to->mode == NETWORK_LIST && !to->asks && !to->hosts.count)
        to->mode = NETWORK_NONE;
}

static void merge_profile(struct policy_data *data, const struct policy_profile *from,
                          const struct yaml *map)
{
    struct policy_profile *to = (struct policy_profile *)data->public.profiles;
    policy_strings_append(&data->arena, &to->env_pass, from->env_pass);
    policy_strings_append(&data->arena, &to->env_set, from->env_set);
    policy_strings_append(&data->arena, &to->publish, from->publish);
    policy_strings_append(&data->arena, &to->sockets, from->sockets);
    merge_network(data, &to->network, &from->network, map);
    if (reader_find(map, "ssh-agent")) {
        to->ssh_agent = from->ssh_agent;
        settings_forget(data, "ssh-agent");
    }
}

static int read_section(struct yaml_reader *reader, const struct yaml *value,
                        const struct yaml_key *keys, struct config_section section)
{
    section.widens = section.applies && reader->data->public.builtin;
    int result = read_keys(reader, value, keys, &section)
                     ?: reader_apply_ask_net(reader, value, &section.profile.network);
    if (result < 0 || !section.widens)
        return result;
    merge_profile(reader->data, &section.profile, value);
    settings_record(reader, value);
    return 0;
}

struct applying_project {
    const struct yaml *value;
    const char *dir;
    bool is_inner;
};

static int outermost_first(const void *a, const void *b)
{
    const struct applying_project *left = a, *right = b;
    return strcmp(left->dir, right->dir) ?: (int)left->value->line - (int)right->value->line;
}

/* Sets *dir to the real path. A job that could point it at its own project would get its keys. */
static int read_project_dir(struct yaml_reader *reader, const struct yaml *key, const char *root,
                            const char **dir)
{
    reader->key = "a project";
    int result = read_expanded(reader, key, false, dir);
    if (result < 0)
        return result;
    if (**dir != '/')
        return reader_fail(reader, key, "\"%.200s\" is no project's path: start it with / or ~/",
                           *dir);
    struct resolution resolved;
    loader_resolve(reader->loader, *dir, false, &resolved);
    for (size_t i = 0; i < resolved.link_count; i++)
        if (path_below(resolved.links[i], root) && path_below(root, resolved.end))
            return reader_fail(reader, key,
                               "%s is a symlink in this project, which cannot choose its own "
                               "settings; remove the link, or give the real path",
                               resolved.links[i]);
    *dir = loader_protect(reader->loader, *dir, VERDICT_WRITE, "a project of the owner's config");
    return 0;
}

static int read_projects(struct yaml_reader *reader, const struct yaml *map, const char *root)
{
    struct applying_project applying[APPLYING_MAX];
    size_t count = 0;
    reader->key = "projects";
    int result = read_map(reader, map);
    if (result == 0 && map->count / 2 > PROJECT_MAX)
        return reader_fail(reader, map, "more than %d projects", PROJECT_MAX);
    for (size_t i = 0; i < map->count && result == 0; i += 2) {
        const struct yaml *key = map->items[i], *value = map->items[i + 1];
        const char *dir;
        if ((result = read_project_dir(reader, key, root, &dir)) < 0)
            return result;
        bool holds = path_below(root, dir);
        if (!holds && !(path_below(dir, root) && reader_find(value, "rules")))
            result = read_section(reader, value, project_keys, (struct config_section){dir});
        else if (count < APPLYING_MAX)
            applying[count++] = (struct applying_project){value, dir, !holds};
        else
            return reader_fail(reader, key, "more than %d projects hold %s or have rules in it",
                               APPLYING_MAX, root);
    }
    qsort(applying, count, sizeof *applying, outermost_first);
    for (size_t i = 0; i < count && result == 0; i++) {
        reader->key = "a project";
        result = read_section(reader, applying[i].value, project_keys,
                              (struct config_section){applying[i].dir, !applying[i].is_inner,
                                                      .is_inner = applying[i].is_inner});
    }
    return result;
}

static int read_config(struct yaml_reader *reader, const char *root)
{
    const struct yaml *top = reader->document.root, *projects = reader_find(top, "projects");
    int result = reader_check_version(reader, top);
    reader->key = "the config";
    result =
        result ?: read_section(reader, top, top_keys, (struct config_section){.applies = true});
    return result ?: projects ? read_projects(reader, projects, root) : 0;
}

char *config_path(void)
{
    autofree char *dir = settings_dir();
    return dir ? path_join(dir, CONFIG_NAME) : NULL;
}

int config_add(struct loader *loader, const char *root, struct error *err)
{
    struct policy_data *data = loader->data;
    char *path = config_path();
    const char *file = data->public.config = path ? arena_take(&data->arena, path) : NULL;
    if (!file)
        return 0;
    /* A symlink that leads nowhere is an error: the rules that it should give would be missing. */
    if (!loader_type(loader, file)) {
        const char *misnamed = loader_join(loader, loader_parent(loader, file), "config.yml");
        return loader_type(loader, misnamed)
                   ? error_set(err, EINVAL, "%s is not read; rename it to " CONFIG_NAME, misnamed)
                   : 0;
    }
    autobuffer struct buffer text = {0};
    int result = loader_read(loader, file, DOCUMENT_SIZE_MAX, &text);
    if (result == -ESPIPE)
        return error_set(err, EINVAL, "cannot read the config %s: it is not a regular file", file);
    if (result < 0 && result != -EFBIG)
        return error_system(err, result, "cannot read the config %s", file);
    struct yaml_reader reader = {.err = err, .loader = loader, .data = data, .origin = file};
    result = document_parse(&reader.document, file, text.data, text.length, err)
                 ?: read_config(&reader, root);
    document_free(&reader.document);
    loader->arena.failed |= result == -ENOMEM;
    return result;
}
