/* The values of a policy's credentials. Unlike the rest of a policy, they are read at each use. */
#pragma once

#include "policy/policy.h"

/*
 * With `via`, a sandbox's placeholder is "sbxfs-", random digits and this. So a program that
 * remembers a key by its last 20 characters sees the same one in each run.
 */
#define CREDENTIAL_PLACEHOLDER_END "-the-key-stays-outside"

enum {
    CREDENTIAL_MASKED_MIN = 8, /* bytes; a shorter key of `via` would be found in ordinary text */
};

struct credential_list {
    const struct policy_credential *items;
    size_t count;
};

/* The credential `name` if the profile lists it; else NULL, with credential_forbidden. */
const struct policy_credential *credential_find(const struct policy *policy,
                                                const struct policy_profile *profile,
                                                const char *name, struct error *err);
/*
 * Its file's content or this process's variable, without a byte order mark or final line breaks,
 * which the caller frees. NULL if that is empty or cannot be in an environment. No message holds
 * any of the value.
 */
char *credential_read(const struct policy_credential *credential, struct error *err);
bool credential_equal(const struct policy_credential *a, const struct policy_credential *b);

/* The checks of `via`. Their messages quote nothing, as the text may hold a secret by mistake. */
must_check int credential_check_url(const char *url, struct error *err);
must_check int credential_check_header(const char *header, struct error *err);
/* Where the path of a checked URL starts. Its *length, which may be 0, omits final slashes. */
const char *credential_url_path(const char *url, size_t *length);
