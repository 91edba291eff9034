/* The policy that holds when none is named. */
#include "policy/builtin/builtin.h"

#include <string.h>

#include "base/path.h"
#include "policy/builtin/git.h"
#include "policy/builtin/repositories.h"
#include "policy/builtin/secrets.h"
#include "policy/compose/config.h"

#define ADVICE "change to a project's directory, or write a policy (sbxfs init) and name it with -p"

/* What `dir`, a real path, is called if it holds too much to be served; else NULL. */
static const char *too_wide(const char *dir)
{
    const char *home = policy_home();
    autofree char *real_home = home ? realpath(home, NULL) : NULL;
    if (strcmp(dir, "/") == 0)
        return "the root directory";
    return real_home && strcmp(dir, real_home) == 0 ? "the home directory" : NULL;
}

static char *resolve_directory(const char *dir, struct error *err)
{
    autofree char *real = realpath(dir, NULL);
    struct stat st;
    if (!real || stat(real, &st) < 0)
        error_fill_system(err, errno, "cannot serve %s", dir);
    else if (!S_ISDIR(st.st_mode))
        error_fill_system(err, ENOTDIR, "cannot serve %s", dir);
    else if (too_wide(real))
        error_fill(err, EPERM, "", "the built-in policy does not serve %s (%s); " ADVICE,
                   too_wide(real), real);
    else
        return steal_pointer(&real);
    return NULL;
}

char *policy_builtin_root(const char *cwd, struct error *err)
{
    autofree char *start = resolve_directory(cwd, err);
    autofree char *dir = start ? strdup(start) : NULL;
    struct stat own, st;
    if (!dir || stat(start, &own) < 0) {
        if (start)
            error_fill_system(err, errno, "cannot serve %s", start);
        return NULL;
    }
    for (; *dir && !too_wide(dir); *strrchr(dir, '/') = '\0') {
        autofree char *dot_git = path_join(dir, ".git");
        /* As git does, pass over a repository that a stranger has put in a place like /tmp. */
        if (dot_git && lstat(dot_git, &st) == 0 &&
            (st.st_uid == geteuid() || st.st_uid == own.st_uid))
            return steal_pointer(&dir);
    }
    return steal_pointer(&start);
}

const char *builtin_find_top(struct loader *loader, const char *dir)
{
    autofree char *top = policy_builtin_root(dir, NULL);
    /* A repository that is made later, on the way to that one, changes the answer. */
    for (const char *at = dir; top && path_below(at, top) && at[1]; at = loader_parent(loader, at))
        loader_type(loader, loader_join(loader, at, ".git"));
    return loader_join(loader, "/", top ?: dir);
}

/* A mount that the policy has there already gets the protections, and keeps its other keys. */
static int add_mount(struct loader *loader, const char *dir, bool is_worktree, struct error *err)
{
    struct policy *policy = &loader->data->public;
    struct arena *arena = &loader->data->arena;
    struct policy_mount *mounts = arena_array(arena, policy->mount_count + 1, sizeof *mounts);
    const char *path = arena_text(arena, dir);
    if (!mounts || !path)
        return -ENOMEM;
    struct policy_mount *mount = NULL;
    for (size_t i = 0; i < policy->mount_count; i++) {
        mounts[i] = policy->mounts[i];
        if (strcmp(mounts[i].path, dir) == 0)
            mount = &mounts[i];
    }
    if (mount && (mount->type != MOUNT_DIR || strcmp(mount->source, dir) != 0))
        return error_set(err, EEXIST, "the built-in policy needs %s for a mount of its own", dir);
    if (!mount) {
        mount = &mounts[policy->mount_count++];
        *mount =
            (struct policy_mount){path, MOUNT_DIR, path, .access = ACCESS_WRITE, .draft = true};
    }
    mount->builtin = true;
    /* The worktree's protections cover its git directory too. */
    mount->protects_secrets |= is_worktree;
    mount->protects_git |= is_worktree;
    policy_sort_mounts(mounts, policy->mount_count);
    policy->mounts = mounts;
    return 0;
}

static int add_git_directory(struct loader *loader, const char *root, struct error *err)
{
    AUTO(secrets_avoid_end) struct secret_filter filter;
    struct git_dirs repository;
    if (secrets_avoid(&filter, loader) < 0)
        return -ENOMEM;
    if (!git_find(loader, root, &repository) || !repository.confirmed ||
        path_below(repository.common, root) || too_wide(repository.common))
        return 0;
    return add_mount(loader, repository.common, false, err);
}

int builtin_add(struct loader *loader, const char *dir, struct error *err)
{
    struct policy_data *data = loader->data;
    autofree char *root = resolve_directory(dir, err);
    if (!root)
        return -EINVAL;
    loader_real_path(loader, dir);
    if (*data->state_root && path_below(root, loader_real_path(loader, data->state_root)))
        return error_set(err, EPERM, "cannot serve %s: it is part of sbxfs's state", root);
    if (!data->public.origin)
        data->public.origin = arena_text(&data->arena, root);
    secrets_add_rules(loader, LIST_SECRETS, NULL);
    return add_mount(loader, root, true, err) ?: add_git_directory(loader, root, err);
}

static int build(struct loader *loader, struct error *err)
{
    struct policy *policy = &loader->data->public;
    policy->builtin = true;
    policy_add_default_profile(loader->data);
    protect_own_files(loader);
    int result = builtin_add(loader, loader->data->given, err);
    if (result < 0 || policy_data_failed(loader->data))
        return result ?: -ENOMEM;
    if ((result = config_add(loader, policy->origin, err)) < 0)
        return result;
    protect_link_targets(loader, 0);
    return repositories_protect(loader, err);
}

struct policy *policy_builtin(const char *dir, const char *state_root, struct error *err)
{
    struct loader loader;
    int result = loader_begin(&loader, dir, state_root, err);
    return loader_end(&loader, result < 0 ? result : build(&loader, err), err);
}
