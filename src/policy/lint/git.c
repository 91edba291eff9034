/* Repositories in which a session can leave code that the host's git will run. */
#include <string.h>

#include "base/path.h"
#include "policy/lint/lint.h"
#include "policy/match/need.h"
#include "policy/private.h"

static bool has_protection(const struct policy *policy, const struct protection *wanted)
{
    size_t count;
    for (const struct protection *each = policy_protections(policy_data(policy), &count); count--;
         each++)
        if (each->level == wanted->level && strcmp(each->path, wanted->path) == 0)
            return true;
    return false;
}

/* The workspace path of the first of these files that the judge lets a session change; or NULL. */
static char *find_writable(const struct lint *lint, struct judge *judge,
                           const struct policy_mount *mount, const struct policy *needed)
{
    char *first = NULL;
    size_t count;
    for (const struct protection *each = policy_protections(policy_data(needed), &count); count--;
         each++) {
        autofree char *path = each->level == VERDICT_WRITE ? NULL : mount_shows(mount, each->path);
        if (!path || policy_find_mount(lint->policy, path) != mount ||
            !verdict_allows(judge_path(judge, path, JUDGE_DIR).level, NEED_WRITE) ||
            has_protection(lint->policy, each))
            continue;
        /* Of all these, everyone knows the hooks. */
        if (!first || (text_ends_with(path, "/hooks") && !text_ends_with(first, "/hooks"))) {
            free(first);
            first = steal_pointer(&path);
        }
    }
    return first;
}

void lint_git(struct lint *lint, const struct policy_mount *mount, const char *worktree,
              const struct policy *needed)
{
    const struct policy *policy = lint->policy;
    autofree char *path = NULL;
    for (size_t i = 0; i < policy->profile_count && mount->access == ACCESS_WRITE && !path; i++) {
        const struct judge_settings who = {.profile = policy->profiles[i].name};
        struct judge *judge = judge_new(lint->policy, &who, NULL);
        lint->failed |= !judge;
        path = judge ? find_writable(lint, judge, mount, needed) : NULL;
        judge_free(judge);
    }
    if (!path)
        return;
    autofree char *nested =
        path_below(mount->source, worktree) ? NULL : mount_shows(mount, worktree);
    if (nested)
        lint_warn(lint, mount->line,
                  "a session can write %s, and so make your own git run its code; `protect` covers "
                  "no nested repository but a submodule, so %s",
                  path,
                  policy->builtin ? "make that one read-only by a rule"
                                  : "give that one a mount of its own with protect: [git]");
    else
        lint_warn(lint, mount->line,
                  "a session can write %s, and so make your own git run its code; add protect: "
                  "[secrets, git] to mount %s",
                  path, mount->path);
}
