/* The top level of a policy file: everything but rules and profiles. */
#include <string.h>
#include <strings.h>

#include "base/path.h"
#include "policy/builtin/builtin.h"
#include "policy/builtin/secrets.h"
#include "policy/compose/config.h"
#include "policy/compose/presets.h"
#include "policy/io.h"
#include "policy/parse/credentials.h"
#include "policy/parse/reader.h"

static int read_type(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    int index = read_word(reader, value, (const char *const[]){"dir", "memory", "private", NULL});
    *(enum mount_type *)field = index < 0 ? MOUNT_DIR : (enum mount_type)index;
    return index;
}

static int read_access(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    int index = read_word(reader, value, (const char *const[]){"read", "write", NULL});
    *(enum access *)field = index == 1 ? ACCESS_WRITE : ACCESS_READ;
    return index;
}

static int read_io(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    struct policy_mount *mount = field;
    int index =
        read_word(reader, value, (const char *const[]){"direct", "checked", "cached", NULL});
    mount->direct = index == 0;
    mount->checked = index == 1;
    mount->cached = index == 2;
    return index;
}

/* The second of the row's two words sets the field. */
static int read_switch(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    int index = read_word(reader, value, reader->row->words);
    *(bool *)field = index == 1;
    return index;
}

static int read_source(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    struct policy_mount *mount = field;
    struct resolution resolved = {0};
    if (mount->type != MOUNT_DIR)
        return reader_fail(reader, value, "a memory or private mount has no source");
    int result = read_host_path(reader, value, &mount->source)
                     ?: reader_find_on_host(reader, value, mount->source, "a source", &resolved);
    if (result < 0)
        return result;
    if (resolved.type != S_IFDIR && resolved.type != S_IFREG)
        return reader_fail(reader, value, "%s is neither a directory nor a regular file",
                           resolved.end);
    mount->source_is_file = resolved.type == S_IFREG;
    mount->source = arena_text(&reader->data->arena, resolved.end);
    return mount->source ? 0 : -ENOMEM;
}

static int read_protect(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    struct policy_mount *mount = field;
    const struct yaml *const *items;
    size_t count;
    int result = read_items(reader, &value, &items, &count);
    for (size_t i = 0; i < count && result >= 0; i++) {
        result = read_word(reader, items[i], (const char *const[]){"secrets", "git", NULL});
        mount->protects_secrets |= result == 0;
        mount->protects_git |= result == 1;
    }
    if (result >= 0 && count && mount->type != MOUNT_DIR)
        return reader_fail(reader, value, "only a mount that has a source has anything to protect");
    if (mount->protects_secrets)
        secrets_add_rules(reader->loader, LIST_SECRETS, mount->path);
    return result;
}

static const struct yaml_key mount_keys[] = {
    {"type", read_type, offsetof(struct policy_mount, type)},
    {"source", read_source, 0},
    {"access", read_access, offsetof(struct policy_mount, access)},
    {"size", read_size, offsetof(struct policy_mount, size)},
    {"draft", read_bool, offsetof(struct policy_mount, draft)},
    {"io", read_io, 0},
    {"cache", read_switch, offsetof(struct policy_mount, uncached), .words = {"auto", "none"}},
    {"protect", read_protect, 0},
    {NULL},
};

static int check_cached(struct yaml_reader *reader, const struct yaml *at,
                        const struct policy_mount *mount)
{
    const struct policy alone = {.mounts = mount, .mount_count = 1};
    if (mount->type != MOUNT_MEMORY && !io_find_obstacle(&alone, mount, true))
        return 0;
    return reader_fail(reader, at, "mount %s cannot have io: cached, since it %s", mount->path,
                       io_describe_obstacle(mount));
}

static int read_mount(struct yaml_reader *reader, const struct yaml *key, const struct yaml *value,
                      struct policy_mount *mount)
{
    *mount = (struct policy_mount){.access = ACCESS_READ, .draft = true, .line = key->line};
    reader->key = "a mount";
    int result = read_workspace_path(reader, key, &mount->path);
    if (result < 0)
        return result;
    if (strcmp(mount->path, "/") == 0 || path_below(mount->path, "/.sbx"))
        return reader_fail(reader, key, "nothing can be mounted at %s; choose a path like /project",
                           mount->path);
    if (value->type == YAML_TEXT && !value->null)
        return reader_fail(reader, value, "a mount is a mapping, as in {source: %.200s}",
                           value->text);
    if ((result = read_keys(reader, value, mount_keys, mount)) < 0)
        return result;

    const struct yaml *draft = reader_find(value, "draft");
    if (mount->type == MOUNT_DIR && !mount->source)
        return reader_fail(reader, key, "mount %s needs a source, or type: memory or private",
                           mount->path);
    if (mount->type == MOUNT_DIR && mount->size)
        return reader_fail(reader, reader_find(value, "size"),
                           "only a memory or private mount has a size");
    if (mount->type != MOUNT_DIR && draft && mount->draft)
        return reader_fail(reader, draft, "a draft covers only mounts that have a source");
    mount->draft &= mount->type == MOUNT_DIR;
    return mount->cached ? check_cached(reader, reader_find(value, "io"), mount) : 0;
}

static int check_overlap(struct yaml_reader *reader, const struct yaml *at,
                         const struct policy_mount *a, const struct policy_mount *b)
{
    if (strcmp(a->path, b->path) == 0)
        return reader_fail(reader, at, "repeated mount %s; it is also on line %u", a->path,
                           a->line);
    const struct policy_mount *outer = strlen(a->path) < strlen(b->path) ? a : b;
    const struct policy_mount *inner = outer == a ? b : a;
    if (outer->source_is_file && path_below(inner->path, outer->path))
        return reader_fail(reader, at, "mount %s cannot lie in %s, which is a file", inner->path,
                           outer->path);
    return 0;
}

static int compare_mounts(const void *a, const void *b)
{
    return strcmp(((const struct policy_mount *)a)->path, ((const struct policy_mount *)b)->path);
}

void policy_sort_mounts(struct policy_mount *mounts, size_t count)
{
    qsort(mounts, count, sizeof *mounts, compare_mounts);
}

static int read_mounts(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    struct policy *policy = field;
    size_t count = value->count / 2;
    int result = read_map(reader, value);
    if (result == 0 && count > POLICY_MOUNT_MAX)
        return reader_fail(reader, value->items[2 * POLICY_MOUNT_MAX], "more than %d mounts",
                           POLICY_MOUNT_MAX);
    struct policy_mount *mounts = arena_array(&reader->data->arena, count, sizeof *mounts);
    if (!mounts)
        return -ENOMEM;
    for (size_t i = 0; i < count && result == 0; i++) {
        result = read_mount(reader, value->items[2 * i], value->items[2 * i + 1], &mounts[i]);
        for (size_t j = 0; j < i && result == 0; j++)
            result = check_overlap(reader, value->items[2 * i], &mounts[j], &mounts[i]);
    }
    if (result < 0)
        return result;
    policy_sort_mounts(mounts, count);
    policy->mounts = mounts;
    policy->mount_count = count;
    return 0;
}

static int read_system_path(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    const char **path = field;
    struct resolution resolved = {.end = ""};
    int result = read_host_path(reader, value, path)
                     ?: reader_find_on_host(reader, value, *path, "a system directory", &resolved);
    if (result < 0)
        return result;
    if (strcmp(resolved.end, "/") == 0)
        return reader_fail(reader, value, "/ as a system directory would show the whole host");
    *path = arena_take(&reader->data->arena, path_normalize(*path));
    return *path ? 0 : -ENOMEM;
}

static int read_system(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    if (value->type == YAML_LIST && value->count > POLICY_MOUNT_MAX)
        return reader_fail(reader, value, "more than %d system directories", POLICY_MOUNT_MAX);
    return read_strings(reader, value, read_system_path, field);
}

static int read_own_credentials(struct yaml_reader *reader, const struct yaml *value,
                                void *field UNUSED)
{
    struct credential_list list;
    int result = read_credentials(reader, value, &list);
    if (result == 0)
        credentials_add(reader->loader, list, false);
    return result;
}

static int read_profile_name(struct yaml_reader *reader, const struct yaml *value, void *field)
{
    const struct policy *policy = &reader->data->public;
    return read_reference(reader, value, "profile", policy->profiles, policy->profile_count,
                          sizeof *policy->profiles, field);
}

static const struct yaml_key box_keys[] = {
    {"max", read_count, offsetof(struct policy_boxes, max)},
    {"idle", read_duration, offsetof(struct policy_boxes, idle_ms)},
    {"profiles", read_string_list, offsetof(struct policy_boxes, profiles), read_profile_name},
    {"shared-only", read_bool, offsetof(struct policy_boxes, shared_only)},
    {NULL},
};

static const struct yaml_key audit_keys[] = {
    {"reads", read_bool, offsetof(struct policy, audit_reads)},
    {NULL},
};

static int extend_builtin(struct yaml_reader *reader, const struct yaml *at)
{
    struct loader *loader = reader->loader;
    const char *top = builtin_find_top(loader, loader_parent(loader, reader->data->public.origin));
    struct error cause;
    if (builtin_add(loader, top, &cause) < 0)
        return reader_fail(reader, at, "builtin mounts the project around this file: %s",
                           cause.message);
    loader_protect(loader, top, VERDICT_WRITE, "a source");
    return config_add(loader, top, reader->err);
}

static int read_extends(struct yaml_reader *reader, const struct yaml *value, void *field UNUSED)
{
    const struct yaml *const *items;
    size_t count;
    bool has_builtin = false;
    int result = read_items(reader, &value, &items, &count);
    for (size_t i = 0; i < count && result == 0; i++) {
        const char *name;
        struct error cause;
        if ((result = read_name(reader, items[i], &name)) < 0)
            return result;
        if (strcasecmp(name, "builtin") == 0) {
            result = has_builtin ? 0 : extend_builtin(reader, items[i]);
            has_builtin = true;
        } else if (presets_add(reader->loader, name, false, &cause) < 0) {
            return reader_fail(reader, items[i], "%s", cause.message);
        }
    }
    return result;
}

static const struct yaml_key policy_keys[] = {
    {"version"},
    {"mounts", read_mounts, 0},
    {"extends", read_extends, 0},
    {"rules", read_rules, 0},
    {"show", read_shown, 0},
    {"system", read_system, offsetof(struct policy, system)},
    {"credentials", read_own_credentials, 0},
    {"profiles", read_profiles, 0},
    {"boxes", read_mapping, offsetof(struct policy, boxes), .keys = box_keys},
    {"audit", read_mapping, 0, .keys = audit_keys},
    {NULL},
};

static int read_policy(struct yaml_reader *reader, const struct yaml *root)
{
    int result = reader_check_version(reader, root);
    reader->key = "a policy";
    policy_add_default_profile(reader->data);
    result = result ?: read_keys(reader, root, policy_keys, &reader->data->public);
    if (result == 0 && !reader_find(root, "mounts") && !reader->data->public.mount_count)
        return reader_fail(reader, root,
                           "a policy needs mounts, or extends: [builtin]; `sbxfs init` prints one "
                           "to start from");
    if (result == 0)
        settings_record(reader, root);
    return result;
}

int policy_parse(struct loader *loader, const char *name, const char *text, size_t length,
                 struct error *err)
{
    struct yaml_reader reader = {.err = err, .loader = loader, .data = loader->data};
    int result = document_parse(&reader.document, name, text, length, err)
                     ?: read_policy(&reader, reader.document.root);
    document_free(&reader.document);
    loader->arena.failed |= result == -ENOMEM;
    return result;
}
