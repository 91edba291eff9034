/* Warnings about a valid policy: what its rules cannot do, or do not mean. */
#pragma once

#include "base/json.h"
#include "policy/policy.h"

/* {MESSAGE: its line of the policy, or 0}, or NULL when out of memory. It reads every source. */
json_t *policy_lint(struct policy *policy);

/* The rest is for the files of this folder. */
struct lint {
    struct policy *policy;
    json_t *warnings;
    bool failed; /* out of memory */
};

void lint_warn(struct lint *lint, unsigned line, const char *format, ...) printf_like(3, 4);
/*
 * Warns of protected files that a session can reach through git or a hard link, and of
 * repositories in which it can leave code for the host's git.
 */
void lint_files(struct lint *lint);
/* The last of that. `needed` has the protections that the repository at `worktree` should have. */
void lint_git(struct lint *lint, const struct policy_mount *mount, const char *worktree,
              const struct policy *needed);
/* The line of the policy file, or under the built-in policy of the config, that has `rule`; or 0.
 */
struct policy_rule;
unsigned lint_line(const struct lint *lint, const struct policy_rule *rule);
