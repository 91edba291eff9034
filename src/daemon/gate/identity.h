/* Whose permissions a thread has on the sources, and which privileges the daemon keeps. */
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include "ipc/daemon_client.h"

struct identity {
    bool other; /* not the daemon's own user */
    uid_t uid;
    gid_t gid;
    int group_count;
    gid_t groups[DAEMON_GROUPS_MAX];
};

/* Call once, before any thread starts. */
must_check int identity_drop_privileges(struct error *err);
/* Whether the daemon may register passthrough files. */
bool identity_is_admin(void);
/*
 * The kernel lets nobody change a file whose owner or group the mount's user namespace does not
 * map, and that of sbxfs-enter maps only this user. So what it might write is shown as its own; the
 * source still decides.
 */
void identity_adopt_unmapped(struct stat *st);

/* The next two need the registry's lock. `groups` is an array of gid_t, of `size` bytes. */
must_check int identity_put_groups(const char *user, const void *groups, size_t size);
/* The user of `profile`, which may be NULL, with the groups that were last put. */
must_check int identity_load(struct identity *identity, const struct policy_profile *profile,
                             struct error *err);
/* Switches the calling thread alone; NULL is the daemon's own user. Free if nothing changes. */
void identity_assume(const struct identity *identity);
