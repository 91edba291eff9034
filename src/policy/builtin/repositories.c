#include "policy/builtin/repositories.h"

#include <string.h>

#include "base/path.h"
#include "base/stall.h"
#include "base/text.h"
#include "policy/builtin/builtin.h"
#include "policy/builtin/git.h"
#include "policy/builtin/placeholder.h"
#include "policy/builtin/secrets.h"
#include "policy/match/hidden.h"

struct tracked_search {
    struct loader *loader;
    struct buffer rules; /* a copy, since the policy's rules grow meanwhile */
    struct automaton *automaton;
    bool has_only_secrets;      /* no rule hides anything but the built-in names */
    struct buffer placeholders; /* of struct policy_placeholder */
};

static void search_free(struct tracked_search *search)
{
    automaton_free(search->automaton);
    buffer_free(&search->rules);
    buffer_free(&search->placeholders);
}

static bool is_protected(const struct policy_mount *mount)
{
    return mount->protects_secrets || mount->protects_git;
}

static ssize_t hidden_in(const struct policy_mount *mount, const struct automaton *automaton,
                         const char *path, unsigned flags)
{
    ssize_t length = hidden_part(automaton, path, mount->builtin ? strlen(mount->path) : 0, flags);
    /* A mount that is hidden as a whole has no place for a placeholder. */
    return length > 0 && (size_t)length <= strlen(mount->path) ? 0 : length;
}

int placeholder_is_hidden(const struct policy *policy, const struct automaton *automaton,
                          const struct policy_placeholder *placeholder)
{
    const struct policy_mount *mount = policy_find_mount(policy, placeholder->path);
    unsigned flags = placeholder->is_dir ? JUDGE_DIR : 0;
    ssize_t length = mount ? hidden_in(mount, automaton, placeholder->path, flags) : 0;
    return length < 0 ? -ENOMEM : length > 0;
}

/* The first workspace path at which sessions have the host path; or NULL. The caller frees it. */
static char *first_shown(const struct policy *policy, const char *host_path)
{
    for (size_t i = 0; i < policy->mount_count; i++) {
        autofree char *path = mount_shows(&policy->mounts[i], host_path);
        if (path && policy_find_mount(policy, path) == &policy->mounts[i])
            return steal_pointer(&path);
    }
    return NULL;
}

/* One for the file, and one for each hidden directory on the way to it. */
static void add_placeholders(struct tracked_search *search, struct policy_placeholder model,
                             const char *path, size_t end)
{
    struct arena *arena = &search->loader->data->arena;
    const struct policy_placeholder *items = (const void *)search->placeholders.data;
    size_t count = search->placeholders.length / sizeof *items;
    const char *last = count ? items[count - 1].path : "";
    model.worktree = arena_text(arena, model.worktree);
    model.git_dir = arena_text(arena, model.git_dir);
    for (; count < POLICY_PATTERN_MAX; end += 1 + strcspn(path + end + 1, "/")) {
        /* The entry before this one has usually added the same directories. */
        if (strncmp(last, path, end + 1) != 0) {
            model.path = arena_copy(arena, path, end);
            model.is_dir = path[end] == '/';
            if (!arena->failed)
                buffer_append(&search->placeholders, &model, sizeof model);
            count++;
        }
        if (!path[end])
            break;
    }
}

static void take_in_mount(struct tracked_search *search, const struct policy_mount *mount,
                          const struct git_dirs *repository, const char *name)
{
    struct loader *loader = search->loader;
    const struct policy *policy = &loader->data->public;
    autofree char *worktree = mount_shows(mount, repository->worktree);
    if (!worktree)
        return;
    autofree char *path = text_format("%s/%s", worktree, name);
    ssize_t end = path ? hidden_in(mount, search->automaton, path, 0) : -ENOMEM;
    autofree char *normal = end > 0 ? path_normalize(path) : NULL;
    loader->arena.failed |= end && !normal;
    if (!normal || strcmp(path, normal) != 0 || policy_find_mount(policy, path) != mount)
        return;
    autofree char *git_dir = first_shown(policy, repository->dir);
    const struct policy_placeholder model = {
        .worktree = worktree, .git_dir = git_dir, .hash_size = repository->hash_size};
    if (git_dir)
        add_placeholders(search, model, path, (size_t)end);
}

static void take_tracked(void *context, const struct git_dirs *repository, const char *name,
                         size_t length)
{
    struct tracked_search *search = context;
    const struct policy *policy = &search->loader->data->public;
    if ((search->has_only_secrets && !secrets_may_match(name, length)) ||
        search->placeholders.length >= POLICY_PATTERN_MAX * sizeof(struct policy_placeholder))
        return;
    for (size_t i = 0; i < policy->mount_count; i++)
        if (is_protected(&policy->mounts[i]))
            take_in_mount(search, &policy->mounts[i], repository, name);
}

static int search_begin(struct tracked_search *search)
{
    const struct policy_data *data = search->loader->data;
    size_t count;
    search->has_only_secrets = true;
    for (const struct policy_rule *rule = policy_rules(data, &count); count--; rule++) {
        bool is_staging = rule->list == LIST_FIXED && *rule->pattern != '/'; /* of `apply` */
        if (rule->level != VERDICT_HIDE || rule->scope || is_staging)
            continue;
        buffer_append(&search->rules, rule, sizeof *rule);
        search->has_only_secrets &= rule->list == LIST_SHOWN || (rule->showable && !rule->origin);
    }
    count = search->rules.length / sizeof(struct policy_rule);
    search->automaton = automaton_new((const void *)search->rules.data, count, 1);
    search->loader->arena.failed |= !search->automaton || search->rules.failed;
    return search->loader->arena.failed ? -ENOMEM : 0;
}

/* The worktree that the mount's source is, or lies in. Failing that, the source's directory. */
static const char *top_of(struct loader *loader, const struct policy_mount *mount)
{
    if (mount->builtin)
        return mount->source;
    const char *dir = mount->source_is_file ? loader_parent(loader, mount->source) : mount->source;
    return loader_type(loader, loader_join(loader, dir, ".git")) ? dir
                                                                 : builtin_find_top(loader, dir);
}

static int scan_mount(struct tracked_search *search, const struct policy_mount *mount,
                      bool protects, struct error *err)
{
    struct loader *loader = search->loader;
    struct policy_data *data = loader->data;
    if (stall_probe(mount->source) == -ETIMEDOUT)
        return error_set(err, ETIMEDOUT, "cannot load the policy: %s does not answer",
                         mount->source);
    size_t rules_length = data->rules.length, protections_length = data->protections.length;
    const char *top = top_of(loader, mount);
    struct git_dirs repository;
    bool has_git = git_find(loader, top, &repository);
    int result = git_protect(loader, top, has_git ? &repository : NULL, take_tracked, search, err);
    /* With a .git of its own, the source would lose the protections of the repository around it. */
    if (has_git && !mount->source_is_file && strcmp(top, mount->source) != 0)
        loader_protect(loader, loader_join(loader, mount->source, ".git"), VERDICT_READ,
                       PROTECTION_GIT);
    if (!protects) {
        buffer_truncate(&data->rules, rules_length);
        buffer_truncate(&data->protections, protections_length);
    }
    return result;
}

static int scan(struct loader *loader, bool protects, struct error *err)
{
    const struct policy *policy = &loader->data->public;
    bool has_any = false;
    for (size_t i = 0; i < policy->mount_count; i++)
        has_any |= is_protected(&policy->mounts[i]);
    if (!has_any)
        return 0;
    AUTO(search_free) struct tracked_search search = {loader};
    AUTO(secrets_avoid_end) struct secret_filter filter;
    int result = secrets_avoid(&filter, loader) ?: search_begin(&search);
    for (size_t i = 0; i < policy->mount_count && result == 0; i++) {
        const struct policy_mount *mount = &policy->mounts[i];
        if (is_protected(mount))
            result = scan_mount(&search, mount, protects && mount->protects_git, err);
    }
    placeholder_set(loader->data, &search.placeholders);
    return result;
}

int repositories_protect(struct loader *loader, struct error *err)
{
    return scan(loader, true, err);
}

int repositories_find_placeholders(struct loader *loader, struct error *err)
{
    return scan(loader, false, err);
}
