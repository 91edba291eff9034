#include "policy/why.h"

#include <fcntl.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "base/traits.h"
#include "policy/match/judge.h"
#include "policy/match/need.h"
#include "policy/parse/loader.h"

/* Where the deepest source that holds `host` shows it, or NULL. */
static char *shown_at(const struct policy *policy, const char *host)
{
    const struct policy_mount *best = NULL;
    for (size_t i = 0; i < policy->mount_count; i++) {
        const struct policy_mount *mount = &policy->mounts[i];
        if (mount->type == MOUNT_DIR && path_below(host, mount->source) &&
            (!best || strlen(mount->source) > strlen(best->source)))
            best = mount;
    }
    return best ? mount_shows(best, host) : NULL;
}

char *policy_workspace_path(const struct policy *policy, const char *given)
{
    autofree char *joined = path_absolute(given);
    autofree char *path = joined ? path_normalize(joined) : NULL;
    if (!path || (*given == '/' && policy_find_mount(policy, path)))
        return steal_pointer(&path);
    return shown_at(policy, path) ?: steal_pointer(&path);
}

/* Whether the nearest directory above `host` that exists ignores letter case. */
static bool lies_in_folding_directory(const char *host)
{
    autofree char *dir = strdup(host);
    for (char *slash; dir && (slash = strrchr(dir, '/'));) {
        *slash = '\0';
        autoclose int fd = open(*dir ? dir : "/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
            continue;
        struct traits traits = traits_of(fd);
        return traits.folds || (traits.may_fold && traits_dir_folds(fd));
    }
    return false;
}

/* The deepest of the config's `read` and `write` paths that lies over `path` in a sandbox; or NULL.
 */
static const struct policy_mount *find_extra(const struct policy *policy, const char *path)
{
    const struct policy_mount *mount = policy_find_mount(policy, path), *best = NULL;
    for (size_t i = 0; i < policy->extra_count; i++) {
        const struct policy_mount *extra = &policy->extras[i], *other = best ?: mount;
        if (path_below(path, extra->path) && (!other || path_below(extra->path, other->path)))
            best = extra;
    }
    return best;
}

static void judge_one(struct loader *loader, struct judge *judge, const char *path, bool is_dir,
                      bool write, struct why_answer *answer)
{
    const struct policy_mount *extra = find_extra(&loader->data->public, path);
    const struct policy_mount *mount = extra ?: policy_find_mount(&loader->data->public, path);
    const char *host = extra ? loader_join(loader, extra->source, path_below(path, extra->path))
                             : loader_host_path(loader, path);
    is_dir |= !mount || (host ? loader_type(loader, host) == S_IFDIR : !strcmp(path, mount->path));
    unsigned flags =
        (is_dir ? JUDGE_DIR : 0) | (host && lies_in_folding_directory(host) ? JUDGE_FOLD : 0);
    const struct judge_settings who = {judge->session, judge->profile->name, .extra = extra};
    struct judge *own = extra ? judge_new(&loader->data->public, &who, NULL) : NULL;
    loader->arena.failed |= extra && !own;
    judge_explain(own ?: judge, path, flags, write, &answer->explanation);
    judge_free(own);
    if (extra && answer->explanation.line && !answer->explanation.file)
        answer->explanation.file = loader->data->public.config;
    answer->allowed =
        verdict_allows(answer->explanation.verdict.level, write ? NEED_WRITE : NEED_READ);
}

int policy_why(struct judge *judge, const char *given, bool write, struct why_answer *answer,
               struct error *err)
{
    *answer = (struct why_answer){policy_workspace_path(&judge->policy->public, given)};
    if (!answer->path)
        return error_system(err, errno, "cannot find %s", given);
    bool is_dir = text_ends_with(given, "/");
    struct loader loader = {judge->policy};
    struct resolution resolved;
    loader_resolve(&loader, answer->path, true, &resolved);
    judge_one(&loader, judge, answer->path, is_dir, write, answer);
    /* A session must be able to read a symlink to follow it. Then its target decides. */
    if (resolved.link_count && verdict_allows(answer->explanation.verdict.level, NEED_CONTENT)) {
        loader.arena.failed |= !(answer->target = strdup(resolved.end));
        judge_one(&loader, judge, resolved.end, is_dir, write, answer);
    }
    bool failed = loader.arena.failed;
    loader_clear(&loader);
    return failed ? error_set(err, ENOMEM, "cannot judge %s: out of memory", given) : 0;
}
