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
/* Warns of protected files that a session can reach through git or a hard link. */
void lint_files(struct lint *lint);
