/* The policy that holds when none is named. */
#include <limits.h>
#include <string.h>

#include "base/path.h"
#include "policy/git.h"
#include "policy/protect.h"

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

struct tracked {
    struct survey *survey;
    struct rule rules[ARRAY_SIZE(secrets)];
    struct automaton *automaton;
    struct buffer last;   /* the last path that was un-hidden */
    struct buffer denied; /* of const char *: the policy's tracked_secrets */
    size_t count;
};

/* The length of the shortest part of `path` that is hidden, or 0. It overwrites the slashes. */
static size_t hidden_part(const struct automaton *automaton, char *path, bool *failed)
{
    autonodes struct node_set even, odd;
    node_set_init(&even);
    node_set_init(&odd);
    struct node_set *from = &even;
    automaton_start(automaton, 0, from);
    for (char *rest = path, *name; (name = strsep(&rest, "/"));) {
        struct node_set *below = from == &even ? &odd : &even;
        struct match match;
        *failed |= automaton_step(automaton, from->items, from->count, name, rest ? JUDGE_DIR : 0,
                                  &match, below) < 0;
        if (match.rule)
            return (size_t)(name - path) + strlen(name);
        node_set_sort(below);
        from = below;
    }
    return 0;
}

/* Git would take a hidden file for deleted, so a tracked one is shown and denied. */
static void deny_if_secret(void *context, const char *worktree, const char *path, size_t length)
{
    struct tracked *tracked = context;
    struct survey *survey = tracked->survey;
    char copy[PATH_MAX];
    if (!may_be_secret(path, length) || tracked->count >= POLICY_PATTERN_MAX)
        return;
    size_t hidden =
        hidden_part(tracked->automaton, memcpy(copy, path, length + 1), &survey->arena.failed);
    autofree char *full = hidden ? path_join(worktree, path) : NULL;
    if (!full)
        return;

    /* Directories on the way open up, but for nothing else in them. */
    struct rule hide = {.note = SECRET, .level = VERDICT_HIDE};
    for (char *slash = full + strlen(full) - length + hidden; (slash = strchr(slash, '/'));
         slash++) {
        if (tracked->last.length &&
            strncmp(tracked->last.data, full, (size_t)(slash - full) + 1) == 0)
            continue;
        *slash = '\0';
        survey_add_rule(survey, hide, true, full, "/");
        survey_add_rule(survey, hide, false, full, "/**");
        *slash = '/';
        tracked->count++;
    }
    struct rule deny = {.note = SECRET ", also those that git tracks", .level = VERDICT_DENY};
    survey_add_rule(survey, deny, false, full, "");
    survey_add_rule(survey, hide, true, full, "");
    if (strcmp(worktree, survey->data->public.origin) == 0) {
        const char *kept = arena_text(&survey->data->arena, full);
        buffer_append(&tracked->denied, &kept, sizeof kept);
    }
    buffer_truncate(&tracked->last, 0);
    buffer_puts(&tracked->last, full);
    tracked->count++;
}

static int add_rules(struct survey *survey, const struct repository *repository, struct error *err)
{
    struct tracked tracked = {survey};
    for (size_t i = 0; i < ARRAY_SIZE(secrets); i++)
        tracked.rules[i] = (struct rule){secrets[i], SECRET, VERDICT_HIDE};
    buffer_append(&survey->data->rules, tracked.rules, sizeof tracked.rules);
    tracked.automaton = automaton_new(tracked.rules, ARRAY_SIZE(secrets), 1);
    survey->arena.failed |= !tracked.automaton;
    int result = !tracked.automaton ? -ENOMEM
                                    : git_protect(survey, survey->data->public.origin, repository,
                                                  deny_if_secret, &tracked, err);
    const struct buffer *denied = &tracked.denied;
    survey->data->public.tracked_secrets = (struct policy_strings){
        (void *)arena_copy(&survey->data->arena, denied->data, denied->length),
        denied->length / sizeof(char *)};
    survey->arena.failed |= denied->failed;
    buffer_free(&tracked.denied);
    automaton_free(tracked.automaton);
    buffer_free(&tracked.last);
    return result;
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
    return (struct policy_mount){path, MOUNT_DIR, path, .access = ACCESS_WRITE, .draft = true};
}

static int build(struct survey *survey, struct error *err)
{
    struct policy_data *data = survey->data;
    struct policy *policy = &data->public;
    autofree char *root = resolve_directory(data->given, err);
    if (!root)
        return -EINVAL;
    survey_real_path(survey, data->given);
    if (*data->state_root && path_below(root, survey_real_path(survey, data->state_root)))
        return error_set(err, EPERM, "cannot serve %s: it is part of sbxfs's state", root);
    struct policy_mount *mounts = arena_array(&data->arena, 2, sizeof *mounts);
    if (!mounts)
        return -ENOMEM;
    policy->builtin = true;
    policy->mounts = mounts;
    mounts[policy->mount_count++] = mount_of(data, root);
    policy->origin = mounts[0].path;
    policy_add_default_profile(data);

    struct repository repository;
    bool has_git = git_find(survey, root, &repository);
    if (has_git && repository.confirmed)
        policy->git_dir = arena_text(&data->arena, repository.dir);
    if (policy->git_dir && !path_below(repository.common, root) && !too_wide(repository.common))
        mounts[policy->mount_count++] = mount_of(data, repository.common);
    if (policy_data_failed(data))
        return -ENOMEM;
    policy_sort_mounts(mounts, policy->mount_count);
    protect_own_files(survey);
    return add_rules(survey, has_git ? &repository : NULL, err);
}

struct policy *policy_builtin(const char *dir, const char *state_root, struct error *err)
{
    struct survey survey;
    int result = survey_begin(&survey, dir, state_root, err);
    return survey_end(&survey, result < 0 ? result : build(&survey, err), err);
}
