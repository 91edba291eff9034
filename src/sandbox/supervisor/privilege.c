#include "sandbox/supervisor/privilege.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"

enum {
    RELEASE_AFTER_MS = 20 /* most commands are over by then, and their namespace with them */
};

static int stage_one(int source, size_t number)
{
    char path[64];
    snprintf(path, sizeof path, STAGING_DIR "/%zu", number);
    struct stat st;
    if (fstat(source, &st) < 0 ||
        (S_ISDIR(st.st_mode) ? mkdir(path, 0755) : mknod(path, S_IFREG | 0644, 0)) < 0)
        return -1;
    return mount(file_fd_path(source).text, path, NULL, MS_BIND, NULL);
}

/* The state folder is closed to other users, so what the sandbox needs of it is bound elsewhere. */
static int stage(const struct launch_list *paths, struct error *err)
{
    autofree int *sources = calloc(paths->count + 1, sizeof *sources);
    for (size_t i = 0; i < paths->count; i++)
        if (!sources || (sources[i] = open(paths->items[i], O_PATH | O_CLOEXEC)) < 0)
            return error_system(err, errno, "cannot open %s", paths->items[i]);
    if (mount("tmpfs", STAGING_DIR, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0)
        return error_system(err, errno, "cannot mount a private " STAGING_DIR);
    for (size_t i = 0; i < paths->count; i++)
        if (stage_one(sources[i], i) < 0)
            return error_system(err, errno, "cannot bind %s", paths->items[i]);
    return 0;
}

/*
 * Without a user namespace, bubblewrap leaves the bounding set full. Emptied here, it no longer
 * gives bubblewrap its own capabilities, so those go by inheritance; it drops that set with the
 * rest.
 */
static int empty_bounding_set(struct error *err)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2];
    if (syscall(SYS_capget, &header, sets) < 0)
        return error_system(err, errno, "cannot read the capabilities");
    for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
        sets[i].inheritable = sets[i].permitted;
    if (syscall(SYS_capset, &header, sets) == 0)
        for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0;)
            capability++;
    return errno == EINVAL ? 0 : error_system(err, errno, "cannot drop the capabilities");
}

/* The sandbox's devices are the host's own nodes, whose modes root could change as their owner. */
static int protect_devices(struct error *err)
{
    static const char *const nodes[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                        "/dev/random", "/dev/urandom", "/dev/tty"};
    struct mount_attr change = {.attr_set = MOUNT_ATTR_RDONLY};
    if (mount_setattr(AT_FDCWD, "/dev", 0, &change, sizeof change) < 0)
        return error_system(err, errno, "cannot protect /dev");
    /* In a container each may be a mount of its own. If it is not, this is EINVAL. */
    for (size_t i = 0; i < ARRAY_SIZE(nodes); i++)
        if (mount_setattr(AT_FDCWD, nodes[i], 0, &change, sizeof change) < 0 && errno != EINVAL)
            return error_system(err, errno, "cannot protect %s", nodes[i]);
    return 0;
}

int privilege_prepare(const struct sandbox *box, struct error *err)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return error_system(err, errno, "cannot make a mount namespace");
    if (box->switches)
        return stage(&box->staged, err) ?: privilege_become(box->spec.uid, box->spec.gid, err);
    if (setgroups(0, NULL) < 0 && errno != EPERM)
        return error_system(err, errno, "cannot drop the supplementary groups");
    return protect_devices(err) ?: empty_bounding_set(err);
}

static void *release_mounts(void *context)
{
    autoclose int pidfd = (int)(intptr_t)context;
    bool ended = poll(&(struct pollfd){pidfd, POLLIN}, 1, RELEASE_AFTER_MS) > 0;
    if (!ended && unshare(CLONE_FS) == 0 && setns(pidfd, CLONE_NEWNS) == 0)
        umount2("/", MNT_DETACH);
    return NULL;
}

void privilege_release_mounts(pid_t bubblewrap)
{
    int pidfd = (int)syscall(SYS_pidfd_open, bubblewrap, 0);
    pthread_t thread;
    if (pidfd >= 0 && pthread_create(&thread, NULL, release_mounts, (void *)(intptr_t)pidfd) == 0)
        pthread_detach(thread);
    else
        close_fd(&pidfd);
}
