/* The policy that holds when none is named. */
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "policy/builtin/git.h"
#include "policy/builtin/placeholder.h"

#define SECRET "the built-in policy keeps secrets from sessions"
#define ADVICE "change to a project's directory, or write a policy (sbxfs init) and name it with -p"

/* Each name that these can match starts as may_be_secret() expects. */
static const char *const secrets[] = {
    ".env",
    ".env.*",
    "!.env.example",
    "!.env.sample",
    "!.env.template",
    ".ssh/",
    ".aws/",
    ".gnupg/",
    ".netrc",
    ".git-credentials",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ecdsa_sk",
    "id_ed25519",
    "id_ed25519_sk",
    "ssh_host_*_key",
    "!node_modules/**",
    "!site-packages/**",
};

static bool may_be_secret(const char *path, size_t length)
{
    for (const char *name = path; name; name = memchr(name, '/', length - (size_t)(name - path))) {
        name += *name == '/';
        if (*name == '.' || (name[0] == 'i' && name[1] == 'd' && name[2] == '_') ||
            (name[0] == 's' && name[1] == 's' && name[2] == 'h'))
            return true;
    }
    return false;
}

struct secret_search {
    struct loader *loader;
    struct policy_rule rules[ARRAY_SIZE(secrets)];
    struct automaton *automaton;
    size_t own_protections;     /* how many protect_own_files() has made */
    struct buffer placeholders; /* of struct policy_placeholder */
};

/*
 * The length of the shortest part of `path` that is a secret, or 0. `flags` are those of
 * judge_step() for its last name.
 */
static size_t secret_part(const struct secret_search *search, const char *path, unsigned flags)
{
    struct loader *loader = search->loader;
    const struct policy_mount *mount = policy_find_mount(&loader->data->public, path);
    autofree char *copy = mount ? strdup(path) : NULL;
    loader->arena.failed |= mount && !copy;
    if (!copy)
        return 0;
    autonodes struct node_set even, odd;
    node_set_init(&even);
    node_set_init(&odd);
    struct node_set *from = &even;
    automaton_start(search->automaton, 0, from);
    for (char *rest = copy + strlen(mount->path), *name; (name = strsep(&rest, "/"));) {
        if (!*name)
            continue;
        struct node_set *below = from == &even ? &odd : &even;
        struct rule_match match;
        loader->arena.failed |= automaton_step(search->automaton, from->items, from->count, name,
                                               rest ? flags | JUDGE_DIR : flags, &match, below) < 0;
        if (match.rule)
            return (size_t)(name - copy) + strlen(name);
        node_set_sort(below);
        from = below;
    }
    return 0;
}

static bool is_hidden(struct loader *loader, const char *path, bool is_dir)
{
    const struct secret_search *search = loader->context;
    size_t count;
    const struct protection *protections = policy_protections(loader->data, &count);
    for (size_t i = 0; i < search->own_protections; i++)
        if (protections[i].level == VERDICT_HIDE && protection_covers(&protections[i], path))
            return true;
    /* The source may ignore letter case. */
    return secret_part(search, path, JUDGE_FOLD | (is_dir ? JUDGE_DIR : 0)) > 0;
}

static void add_placeholder(struct secret_search *search, const struct git_dirs *repository,
                            const char *path, size_t length)
{
    struct arena *arena = &search->loader->data->arena;
    const struct policy_placeholder placeholder = {
        .path = arena_copy(arena, path, length),
        .is_dir = path[length] == '/',
        .worktree = arena_text(arena, repository->worktree),
        .git_dir = arena_text(arena, repository->dir),
        .hash_size = repository->hash_size,
    };
    if (!arena->failed)
        buffer_append(&search->placeholders, &placeholder, sizeof placeholder);
}

/* Gives a tracked secret a placeholder, and each hidden directory on the way to it. */
static void take_tracked(void *context, const struct git_dirs *repository, const char *name,
                         size_t length)
{
    struct secret_search *search = context;
    if (!may_be_secret(name, length) ||
        !policy_find_mount(&search->loader->data->public, repository->dir))
        return;
    autofree char *path = text_format("%s/%s", repository->worktree, name);
    autofree char *normal = path ? path_normalize(path) : NULL;
    search->loader->arena.failed |= !normal;
    size_t end = normal && strcmp(path, normal) == 0 ? secret_part(search, path, 0) : 0;
    const struct policy_placeholder *items = (const void *)search->placeholders.data;
    size_t count = search->placeholders.length / sizeof *items;
    const char *last = count ? items[count - 1].path : "";
    for (; end && count < POLICY_PATTERN_MAX; end += 1 + strcspn(path + end + 1, "/")) {
        /* The entry before this one has usually added the same directories. */
        if (strncmp(last, path, end + 1) != 0) {
            add_placeholder(search, repository, path, end);
            count++;
        }
        if (!path[end])
            break;
    }
}

/* Hides the secrets, and from then on keeps the loader from looking at anything that is hidden. */
static int search_begin(struct secret_search *search)
{
    struct loader *loader = search->loader;
    for (size_t i = 0; i < ARRAY_SIZE(secrets); i++)
        search->rules[i] = (struct policy_rule){secrets[i], SECRET, VERDICT_HIDE, .showable = true};
    buffer_append(&loader->data->rules, search->rules, sizeof search->rules);
    policy_protections(loader->data, &search->own_protections);
    if (!(search->automaton = automaton_new(search->rules, ARRAY_SIZE(secrets), 1))) {
        loader->arena.failed = true;
        return -ENOMEM;
    }
    loader->hides = is_hidden;
    loader->context = search;
    return 0;
}

static void search_end(struct secret_search *search)
{
    search->loader->hides = NULL;
    search->loader->context = NULL;
    placeholder_set(search->loader->data, &search->placeholders);
    automaton_free(search->automaton);
    buffer_free(&search->placeholders);
}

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

static struct policy_mount mount_of(struct policy_data *data, const char *dir)
{
    const char *path = arena_text(&data->arena, dir);
    return (struct policy_mount){path,
                                 MOUNT_DIR,
                                 path,
                                 .access = ACCESS_WRITE,
                                 .draft = true,
                                 .builtin = true,
                                 .protects_secrets = true,
                                 .protects_git = true};
}

static int build(struct loader *loader, struct error *err)
{
    struct policy_data *data = loader->data;
    struct policy *policy = &data->public;
    autofree char *root = resolve_directory(data->given, err);
    if (!root)
        return -EINVAL;
    loader_real_path(loader, data->given);
    if (*data->state_root && path_below(root, loader_real_path(loader, data->state_root)))
        return error_set(err, EPERM, "cannot serve %s: it is part of sbxfs's state", root);
    struct policy_mount *mounts = arena_array(&data->arena, 2, sizeof *mounts);
    if (!mounts)
        return -ENOMEM;
    policy->builtin = true;
    policy->mounts = mounts;
    mounts[policy->mount_count++] = mount_of(data, root);
    policy->origin = mounts[0].path;
    policy_add_default_profile(data);

    if (policy_data_failed(data))
        return -ENOMEM;
    protect_own_files(loader);

    AUTO(search_end) struct secret_search search = {loader};
    if (search_begin(&search) < 0)
        return -ENOMEM;
    struct git_dirs repository;
    bool has_git = git_find(loader, root, &repository);
    if (has_git && repository.confirmed && !path_below(repository.common, root) &&
        !too_wide(repository.common))
        mounts[policy->mount_count++] = mount_of(data, repository.common);
    if (policy_data_failed(data))
        return -ENOMEM;
    policy_sort_mounts(mounts, policy->mount_count);
    return git_protect(loader, policy->origin, has_git ? &repository : NULL, take_tracked, &search,
                       err);
}

struct policy *policy_builtin(const char *dir, const char *state_root, struct error *err)
{
    struct loader loader;
    int result = loader_begin(&loader, dir, state_root, err);
    return loader_end(&loader, result < 0 ? result : build(&loader, err), err);
}
