/* What a policy protects beyond the rules that its author wrote. */
#include <string.h>

#include "base/dir.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/compose/config.h"
#include "policy/parse/loader.h"
#include "policy/parse/pattern.h"
#include "policy/preset.h"

#define STATE "the state of sbxfs"
#define SETTINGS "the owner's set-up of sbxfs"

static void protect_state(struct loader *loader)
{
    struct policy_data *data = loader->data;
    const char *home = policy_home(), *xdg = getenv("XDG_STATE_HOME");
    if (*data->state_root)
        loader_protect(loader, data->state_root, VERDICT_HIDE, STATE);
    /* Other workspaces keep theirs in the usual places. */
    loader_protect(loader, "/var/lib/sbxfs", VERDICT_HIDE, STATE);
    if (home)
        loader_protect(loader, loader_join(loader, home, ".local/state/sbxfs"), VERDICT_HIDE,
                       STATE);
    if (xdg && *xdg == '/')
        loader_protect(loader, loader_join(loader, xdg, "sbxfs"), VERDICT_HIDE, STATE);

    const char *shm = arena_text(&data->arena, loader_real_path(loader, "/dev/shm"));
    struct protection memory = {shm, VERDICT_HIDE, STATE, "sbxfs-"};
    buffer_append(&data->protections, &memory, sizeof memory);
}

/* A file of them may be a symlink into a project, such as the owner's repository of dotfiles. */
static void protect_settings(struct loader *loader, const char *dir)
{
    loader_protect(loader, loader_join(loader, dir, CONFIG_NAME), VERDICT_READ, SETTINGS);
    const char *presets =
        loader_protect(loader, loader_join(loader, dir, "presets"), VERDICT_READ, SETTINGS);
    if (loader_type(loader, presets) != S_IFDIR)
        return;
    loader_watch(loader, presets);
    autodir struct dir entries = dir_open_sorted(AT_FDCWD, presets);
    loader->arena.failed |= entries.error == -ENOMEM;
    EACH_DIR_ENTRY (entry, &entries) {
        const char *path = loader_join(loader, presets, entry->d_name);
        if (loader_type(loader, path) == S_IFLNK)
            loader_protect(loader, path, VERDICT_READ, SETTINGS);
    }
}

void protect_own_files(struct loader *loader)
{
    struct policy_rule staging = {".sbxfs-apply-*",
                                  "`sbxfs apply` keeps files there while it works", VERDICT_HIDE,
                                  LIST_FIXED};
    buffer_append(&loader->data->rules, &staging, sizeof staging);
    protect_state(loader);
    autofree char *chosen = settings_dir();
    const char *home = policy_home();
    const char *usual = home ? loader_join(loader, home, ".config/sbxfs") : NULL;
    if (chosen)
        protect_settings(loader, chosen);
    if (usual && !(chosen && strcmp(chosen, usual) == 0))
        protect_settings(loader, usual);
}

static void cover(struct loader *loader, const struct policy_rule *rule, const char *path,
                  const char *rest)
{
    struct policy_rule target = *rule;
    target.list = LIST_FIXED;
    target.showable = false;
    target.note = arena_text(
        &loader->data->arena,
        loader_format(loader, "the rule \"%s\" leads here through a symlink", rule->pattern));
    loader_add_rule(loader, target, false, strcmp(path, "/") == 0 ? "" : path, rest);
}

/* A link means one thing on the host and another in a sandbox. Both targets are covered. */
static void follow_rule(struct loader *loader, const struct policy_rule *rule, const char *path,
                        const char *rest)
{
    const struct policy *policy = &loader->data->public;
    struct resolution resolved;
    loader_resolve(loader, path, true, &resolved);
    const char *host = resolved.link_count ? loader_host_path(loader, path) : NULL;
    if (!host)
        return;
    /* Without the link, the next load would not find the target. */
    loader_protect_links(loader, &resolved, "a path that a rule names");
    cover(loader, rule, resolved.end, rest);
    if (strcmp(rest, "/") == 0)
        cover(loader, rule, path, "");

    loader_resolve(loader, host, false, &resolved);
    loader_protect_links(loader, &resolved, "a path that a rule names");
    for (size_t i = 0; i < policy->mount_count; i++) {
        const struct policy_mount *mount = &policy->mounts[i];
        if (mount->type != MOUNT_DIR || !path_below(resolved.end, mount->source))
            continue;
        autofree char *shown = mount_shows(mount, resolved.end);
        loader->arena.failed |= !shown;
        if (shown)
            cover(loader, rule, shown, rest);
    }
}

/* No session can have made a link that lies in the home directory itself, or above it. */
static bool has_only_home_links(struct loader *loader, const struct resolution *resolved)
{
    const char *home = policy_home() ? loader_real_path(loader, policy_home()) : "/";
    for (size_t i = 0; i < resolved->link_count; i++)
        if (!path_below(home, loader_parent(loader, resolved->links[i])))
            return false;
    return true;
}

/* Repeats a rule that names the host path `path` for each other path at which sessions have it. */
static void repeat_host_rule(struct loader *loader, const struct policy_rule *rule,
                             const char *path, const char *rest)
{
    const struct policy *policy = &loader->data->public;
    const struct policy_mount *own = policy_find_mount(policy, path);
    bool negated = *rule->pattern == '!';
    struct resolution resolved = {.end = path};
    /* follow_rule() has the links in a mount. */
    if (!own)
        loader_resolve(loader, path, false, &resolved);
    if (negated && !has_only_home_links(loader, &resolved))
        return;
    loader_protect_links(loader, &resolved, "a path that a rule names");
    const char *real = resolved.end;
    if (strcmp(real, path) != 0)
        loader_add_rule(loader, *rule, negated, real, rest);
    bool is_recursive = strlen(rest) <= 1 || text_starts_with(rest, "/**/");
    for (size_t i = 0; i < policy->mount_count; i++) {
        const struct policy_mount *mount = &policy->mounts[i];
        if (mount->type != MOUNT_DIR || strcmp(mount->path, mount->source) == 0)
            continue;
        autofree char *shown = mount_shows(mount, real);
        loader->arena.failed |= !shown && path_below(real, mount->source);
        if (shown || (is_recursive && path_below(mount->source, real)))
            loader_add_rule(loader, *rule, negated, shown ?: mount->path, rest);
    }
}

/* The config and presets name host paths. Each copy follows its rule, as the last match decides. */
static void repeat_host_rules(struct loader *loader, size_t first)
{
    struct buffer *rules = &loader->data->rules;
    size_t start = first * sizeof(struct policy_rule);
    autobuffer struct buffer given = {0};
    if (rules->length > start)
        buffer_append(&given, rules->data + start, rules->length - start);
    loader->arena.failed |= given.failed;
    buffer_truncate(rules, start);
    const struct policy_rule *rule = (const void *)given.data;
    for (size_t count = given.length / sizeof *rule; count--; rule++) {
        buffer_append(rules, rule, sizeof *rule);
        if (!rule->origin || *rule->origin != '/' || rule->pattern[*rule->pattern == '!'] != '/')
            continue;
        autobuffer struct buffer path = {0};
        const char *rest = pattern_literal_start(rule->pattern, &path);
        loader->arena.failed |= path.failed;
        if (path.length)
            repeat_host_rule(loader, rule, path.data, rest);
    }
}

void protect_link_targets(struct loader *loader, size_t first)
{
    repeat_host_rules(loader, first);
    size_t count, grown;
    policy_rules(loader->data, &count);
    for (size_t i = first; i < count; i++) {
        struct policy_rule rule = policy_rules(loader->data, &grown)[i];
        if (*rule.pattern != '/' || rule.list == LIST_SECRETS)
            continue;
        autobuffer struct buffer path = {0};
        const char *rest = pattern_literal_start(rule.pattern, &path);
        loader->arena.failed |= path.failed;
        if (path.length)
            follow_rule(loader, &rule, path.data, rest);
    }
}
