/* Whose permissions a thread has on the sources, and which privileges the daemon keeps. */
#pragma once

#include <sys/types.h>

#include "policy/policy.h"

enum {
    IDENTITY_GROUPS_MAX = 256
};

struct identity {
    bool other; /* not the daemon's own user */
    uid_t uid;
    gid_t gid;
    int group_count;
    gid_t groups[IDENTITY_GROUPS_MAX];
};

/* Call once, before any thread starts. */
must_check int identity_drop_privileges(struct error *err);
/* Whether the daemon may register passthrough files. */
bool identity_is_admin(void);

/* The user of `profile`, which may be NULL. */
must_check int identity_load(struct identity *identity, const struct policy_profile *profile,
                             struct error *err);
/* Switches the calling thread alone; NULL is the daemon's own user. Free if nothing changes. */
void identity_assume(const struct identity *identity);
