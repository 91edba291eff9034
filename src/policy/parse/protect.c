/* What a policy protects beyond the rules that its author wrote. */
#include <string.h>

#include "base/path.h"
#include "policy/parse/loader.h"
#include "policy/parse/pattern.h"

#define STATE "the state of sbxfs"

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

void protect_own_files(struct loader *loader)
{
    const struct policy *policy = &loader->data->public;
    struct policy_rule staging = {".sbxfs-apply-*",
                                  "`sbxfs apply` keeps files there while it works", VERDICT_HIDE,
                                  LIST_FIXED};
    buffer_append(&loader->data->rules, &staging, sizeof staging);
    protect_state(loader);
    for (size_t i = 0; i < policy->credential_count; i++)
        loader_protect(loader, policy->credentials[i].file, VERDICT_HIDE, "a credential");
}

static void cover(struct loader *loader, const struct policy_rule *rule, const char *path,
                  const char *rest)
{
    struct policy_rule target = *rule;
    target.list = LIST_FIXED;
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

void protect_link_targets(struct loader *loader)
{
    size_t count, grown;
    policy_rules(loader->data, &count);
    for (size_t i = 0; i < count; i++) {
        struct policy_rule rule = policy_rules(loader->data, &grown)[i];
        if (*rule.pattern != '/')
            continue;
        autobuffer struct buffer path = {0};
        const char *rest = pattern_literal_start(rule.pattern, &path);
        loader->arena.failed |= path.failed;
        if (path.length)
            follow_rule(loader, &rule, path.data, rest);
    }
}
