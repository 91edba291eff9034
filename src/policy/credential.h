/* The values of a policy's credentials. Unlike the rest of a policy, they are read at each use. */
#pragma once

#include "policy/policy.h"

/* The credential `name` if the profile lists it; else NULL, with credential_forbidden. */
const struct policy_credential *credential_find(const struct policy *policy,
                                                const struct policy_profile *profile,
                                                const char *name, struct error *err);
/*
 * Its file's content without a byte order mark or final line breaks, which the caller frees. NULL
 * if that is empty or cannot be in an environment. No message holds any of the value.
 */
char *credential_read(const struct policy_credential *credential, struct error *err);
