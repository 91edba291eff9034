#include "daemon/gate/identity.h"

#include <linux/capability.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/table.h"
#include "base/userns.h"

/* glibc's wrappers would switch every thread. Old 32-bit ports keep the wide calls apart. */
#ifdef SYS_setgroups32
#define SET_GROUPS SYS_setgroups32
#define SET_FSUID SYS_setfsuid32
#define SET_FSGID SYS_setfsgid32
#else
#define SET_GROUPS SYS_setgroups
#define SET_FSUID SYS_setfsuid
#define SET_FSGID SYS_setfsgid
#endif

struct known_user {
    UT_hash_handle hh;
    int group_count; /* 0 if it is in too many */
    gid_t groups[DAEMON_GROUPS_MAX];
    char name[];
};

static struct known_user *known_users;
static struct identity own;
static bool is_admin;
static bool can_switch;
static bool maps_only_itself; /* as under sbxfs-enter */

int identity_drop_privileges(struct error *err)
{
    /*
     * Root keeps its power over files, the power to act as a profile's user, and CAP_SYS_ADMIN for
     * passthrough. Without CAP_FSETID, CAP_MKNOD and CAP_SETFCAP, the source's own file system
     * clears set-id bits on a write and refuses devices and file capabilities, whatever we miss.
     */
    const uint32_t switching = 1U << CAP_SETUID | 1U << CAP_SETGID;
    const uint32_t kept = 1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH |
                          1U << CAP_FOWNER | 1U << CAP_SYS_ADMIN | switching;
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2] = {{0}};
    if (syscall(SYS_capget, &header, sets) < 0)
        return error_system(err, errno, "cannot read the daemon's capabilities");
    uint32_t left = sets[0].effective & kept;
    if (!userns_is_initial()) {
        maps_only_itself = geteuid() != 0 && left & 1U << CAP_SYS_ADMIN;
        left &= ~(1U << CAP_SYS_ADMIN); /* which gives no passthrough here */
    }
    sets[0] = (struct __user_cap_data_struct){.effective = left, .permitted = left};
    sets[1] = (struct __user_cap_data_struct){0};
    if (syscall(SYS_capset, &header, sets) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_system(err, errno, "cannot drop the daemon's privileges");

    is_admin = left & 1U << CAP_SYS_ADMIN;
    own.uid = geteuid();
    own.gid = getegid();
    own.group_count = getgroups(DAEMON_GROUPS_MAX, own.groups);
    if (own.group_count < 0)
        own.group_count = 0;
    can_switch = own.uid == 0 && (left & switching) == switching &&
                 syscall(SET_GROUPS, own.group_count, own.groups) == 0;
    return 0;
}

bool identity_is_admin(void)
{
    return is_admin;
}

void identity_adopt_unmapped(struct stat *st)
{
    if (maps_only_itself && (st->st_uid == own.uid || st->st_mode & (S_IWGRP | S_IWOTH))) {
        st->st_uid = own.uid;
        st->st_gid = own.gid;
    }
}

int identity_put_groups(const char *user, const void *groups, size_t size)
{
    struct known_user *known;
    if (size > sizeof known->groups)
        return -E2BIG;
    HASH_FIND_STR(known_users, user, known);
    if (!known) {
        if (!(known = malloc(sizeof *known + strlen(user) + 1)))
            return -ENOMEM;
        memcpy(known->name, user, strlen(user) + 1);
        HASH_ADD_STR(known_users, name, known);
        if (!known->hh.tbl) {
            free(known);
            return -ENOMEM;
        }
    }
    known->group_count = (int)(size / sizeof(gid_t));
    memcpy(known->groups, groups, size);
    return 0;
}

int identity_load(struct identity *identity, const struct policy_profile *profile,
                  struct error *err)
{
    *identity = own;
    if (!profile || !profile->user || profile->uid == own.uid)
        return 0;
    if (!can_switch)
        return error_set(err, EPERM, "profile %s runs as user %s, which needs root", profile->name,
                         profile->user);
    struct known_user *known;
    HASH_FIND_STR(known_users, profile->user, known);
    if (!known)
        return error_set(err, ESRCH, "the groups of user %s are not known yet; try again",
                         profile->user);
    if (!known->group_count)
        return error_set(err, E2BIG, "user %s is in more than %d groups", profile->user,
                         DAEMON_GROUPS_MAX);
    *identity = (struct identity){true, profile->uid, profile->gid, known->group_count, {0}};
    memcpy(identity->groups, known->groups, (size_t)known->group_count * sizeof(gid_t));
    return 0;
}

void identity_assume(const struct identity *identity)
{
    /* A new thread inherits whatever its creator was at that moment. */
    static _Thread_local bool known;
    static _Thread_local uid_t uid;
    static _Thread_local gid_t gid;
    if (!identity)
        identity = &own;
    if (!can_switch || (known && uid == identity->uid && gid == identity->gid))
        return;
    long grouped = syscall(SET_GROUPS, identity->group_count, identity->groups);
    syscall(SET_FSGID, identity->gid);
    syscall(SET_FSUID, identity->uid);
    /* Going on as the wrong user would open access; a dead daemon's mounts refuse everything. */
    if (grouped < 0 || (uid_t)syscall(SET_FSUID, -1) != identity->uid ||
        (gid_t)syscall(SET_FSGID, -1) != identity->gid)
        abort();
    known = true;
    uid = identity->uid;
    gid = identity->gid;
}
