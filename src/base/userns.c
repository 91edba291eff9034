#include "base/userns.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"

#define INITIAL_INODE 0xEFFFFFFDU /* the same in every kernel */

bool userns_is_initial(void)
{
    struct stat st;
    return stat("/proc/self/ns/user", &st) < 0 || st.st_ino == INITIAL_INODE;
}

static int write_setting(const char *path, const char *text)
{
    autoclose int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -errno : file_write_all(fd, text, strlen(text));
}

static int map_to_itself(const char *path, unsigned id)
{
    char line[32];
    snprintf(line, sizeof line, "%u %u 1", id, id);
    return write_setting(path, line);
}

int userns_enter(int flags)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    /* The maps of a process that is not dumpable belong to root. */
    if (prctl(PR_SET_DUMPABLE, 1) < 0 || unshare(CLONE_NEWUSER | flags) < 0)
        return -errno;
    int result = write_setting("/proc/self/setgroups", "deny");
    if (result == 0)
        result = map_to_itself("/proc/self/uid_map", uid);
    return result < 0 ? result : map_to_itself("/proc/self/gid_map", gid);
}

bool userns_has_capability(int capability)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2];
    return syscall(SYS_capget, &header, sets) == 0 &&
           sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

bool userns_setuid_gives(int capability)
{
    return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 0 && prctl(PR_CAPBSET_READ, capability) == 1;
}

static int set_capabilities(const struct __user_cap_data_struct sets[2])
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    return syscall(SYS_capset, &header, sets) < 0 ? -errno : 0;
}

int userns_keep_capability(int capability)
{
    struct __user_cap_data_struct sets[2] = {{0}};
    unsigned mask = CAP_TO_MASK(capability);
    sets[CAP_TO_INDEX(capability)] = (struct __user_cap_data_struct){mask, mask, mask};
    return set_capabilities(sets) ?: userns_pass_on(capability);
}

int userns_withhold(int capability)
{
    if (prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, capability, 0, 0) != 1)
        return 0;
    return prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_LOWER, capability, 0, 0) < 0 ? -errno : 1;
}

int userns_pass_on(int capability)
{
    return prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) < 0 ? -errno : 0;
}

int userns_drop_capabilities(void)
{
    return set_capabilities((const struct __user_cap_data_struct[2]){{0}});
}
