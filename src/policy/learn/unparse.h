/* From a loaded policy back to what its file would say. JSON results are NULL without memory. */
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "policy/policy.h"

/* The keys of a profile that say nothing of paths, `exec` or the network. */
json_t *unparse_profile(const struct policy *policy, const struct policy_profile *profile);
/* The `mounts` and `rules` that come closest to the built-in policy, as it stands for now. */
json_t *unparse_builtin(const struct policy *policy);
/* Objects, arrays, strings and booleans as YAML that is safe to show on a terminal. */
must_check int unparse_yaml(json_t *value, FILE *out);
