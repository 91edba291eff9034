#include "policy/builtin/git_facts.h"

#include <string.h>
#include <sys/param.h>

#include "policy/private.h"

enum git_remote_use git_remote_use_of(const struct policy *policy, const char *git_dir,
                                      const char *name)
{
    enum git_remote_use use = GIT_REMOTE_UNUSED;
    for (size_t i = 0; i < policy->git_remote_count; i++) {
        const struct policy_git_remote *remote = &policy->git_remotes[i];
        if ((remote->git_dir && strcmp(remote->git_dir, git_dir) != 0) ||
            strcasecmp(remote->name, name) != 0)
            continue;
        bool is_defined = remote->is_defined && strcmp(remote->name, name) == 0;
        use = MAX(use, is_defined ? GIT_REMOTE_DEFINED : GIT_REMOTE_NAMED);
    }
    return use;
}

bool git_protects_pointer(const struct policy *policy, const char *path)
{
    size_t count;
    for (const struct protection *protection = policy_protections(policy_data(policy), &count);
         count--; protection++)
        if (protection->level == VERDICT_READ && !protection->guard &&
            strcmp(protection->path, path) == 0)
            return true;
    return false;
}
