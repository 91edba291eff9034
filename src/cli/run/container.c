#include "cli/run/container.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/userns.h"

const struct container_setting setting_device = {
    "in resources.limits, ask for a device plugin's /dev/fuse; a hostPath volume works only with "
    "securityContext.privileged: true",
    "--device /dev/fuse",
};
const struct container_setting setting_entry_point = {
    "set args, not command, and begin a kubectl exec with sbxfs-enter; or, for fusermount3, "
    "securityContext.allowPrivilegeEscalation: true and capabilities.add: [SYS_ADMIN, "
    "DAC_OVERRIDE]",
    "give no --entrypoint, and begin an exec with sbxfs-enter; or, for fusermount3, --cap-add "
    "SYS_ADMIN --cap-add DAC_OVERRIDE without --security-opt no-new-privileges",
};
const struct container_setting setting_capabilities = {
    "securityContext.capabilities.add, with those names; or runAsUser: 1000, which needs none",
    "--cap-add with each of those names; or --user 1000, which needs none",
};
const struct container_setting setting_limits = {
    "limit the whole container with resources.limits.memory; a profile's limit needs "
    "securityContext.privileged: true and runAsUser: 0",
    "limit the whole container with --memory; a profile's limit needs --privileged --user 0",
};
const struct container_setting setting_volume = {
    "a directory below a volume in volumeMounts; in the pod's securityContext, set fsGroup, and "
    "fsGroupChangePolicy: OnRootMismatch, or each start opens every file to the group",
    "--volume",
};
static const struct container_setting setting_seccomp = {
    "securityContext.seccompProfile.type: Unconfined, or Localhost with a profile that allows them",
    "--security-opt seccomp=unconfined, or seccomp=FILE with a profile that allows them",
};
static const struct container_setting setting_proc = {
    "securityContext.procMount: Unmasked, with the pod's hostUsers: false",
    "--security-opt systempaths=unconfined (podman: --security-opt unmask=ALL)",
};
static const struct container_setting setting_apparmor = {
    "securityContext.appArmorProfile.type: Unconfined",
    "--security-opt apparmor=unconfined",
};

bool container_is_around(void)
{
    return getenv("KUBERNETES_SERVICE_HOST") || getenv("container") ||
           access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0;
}

static void add_name(struct buffer *list, const char *name)
{
    buffer_printf(list, "%s%s", list->length ? ", " : "", name);
}

/* What the runtimes' default filters refuse, with arguments for which the kernel does nothing. */
static const struct call {
    const char *name;
    long number;
    long arguments[2];
    bool needs_capability; /* to get as far as the complaint about its arguments */
} calls[] = {
    {"clone", SYS_clone, {CLONE_NEWUSER | CLONE_FS, CLONE_NEWUSER | CLONE_FS}}, /* s390: second */
    {"mount", SYS_mount},
    {"pivot_root", SYS_pivot_root, .needs_capability = true},
    {"setns", SYS_setns, {-1}},
    {"umount2", SYS_umount2, {0, -1}},
    {"unshare", SYS_unshare, {CLONE_NEWUSER | CLONE_PARENT}},
};

/* In a child, since a filter may kill. */
static bool is_refused(const struct call *call)
{
    pid_t pid = fork();
    if (pid != 0)
        return spawn_wait(pid, 0) > 0;
    prctl(PR_SET_DUMPABLE, 0);
    if (call->needs_capability && unshare(CLONE_NEWNS) < 0 &&
        unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
        _exit(0);
    syscall(call->number, call->arguments[0], call->arguments[1], 0, 0, 0);
    _exit(errno == EPERM || errno == EACCES || errno == ENOSYS);
}

struct finding container_check_seccomp(void)
{
    if (prctl(PR_GET_SECCOMP) == 0)
        return found(STATE_OK, NULL, "no filter");
    autobuffer struct buffer refused = {0};
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
        if (is_refused(&calls[i]))
            add_name(&refused, calls[i].name);
    if (!refused.length)
        return found(STATE_OK, NULL, "the filter allows namespaces and mounts");
    return with_setting(&setting_seccomp,
                        found(STATE_MISSING,
                              "allow clone, mount, pivot_root, setns, umount2 and unshare",
                              "the filter refuses %s", refused.data));
}

static int add_cover(void *context, const struct mount_entry *entry)
{
    if (strncmp(entry->point, "/proc/", 6) == 0 && !path_below(entry->point, "/proc/sys/fs"))
        add_name(context, entry->point);
    return 0;
}

struct finding container_check_proc(bool sandbox_works)
{
    autobuffer struct buffer covers = {0};
    mountinfo_each(add_cover, &covers);
    if (!covers.length)
        return found(STATE_OK, NULL, "not masked");
    if (sandbox_works || (geteuid() == 0 && userns_is_initial()))
        return found(STATE_OK, NULL, "masked, which does not hinder this user");
    return with_setting(&setting_proc,
                        found(STATE_MISSING, NULL,
                              "a sandbox cannot mount its own while mounts cover %s", covers.data));
}

struct finding container_check_profile(bool sandbox_works)
{
    autobuffer struct buffer label = {0};
    char *mode = NULL;
    if (file_read(AT_FDCWD, "/proc/self/attr/apparmor/current", 1024, &label) == 0 && label.length)
        mode = strstr(label.data, " (enforce)");
    if (!mode)
        return found(STATE_OK, NULL, "none is enforced");
    *mode = '\0';
    if (sandbox_works)
        return found(STATE_OK, NULL, "%s allows sandboxes", label.data);
    return with_setting(&setting_apparmor,
                        found(STATE_MISSING, NULL,
                              "%s is enforced, and the runtimes' own profiles forbid mounts",
                              label.data));
}

struct finding container_check_capabilities(bool sandbox_works)
{
    static const struct {
        const char *name;
        int number;
    } needed[] = {
        {"SYS_ADMIN", CAP_SYS_ADMIN},
        {"NET_ADMIN", CAP_NET_ADMIN},
        {"NET_BIND_SERVICE", CAP_NET_BIND_SERVICE},
        {"SETGID", CAP_SETGID},
        {"SETPCAP", CAP_SETPCAP},
        {"SETUID", CAP_SETUID},
    };
    autobuffer struct buffer lacking = {0};
    for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
        if (!userns_has_capability(needed[i].number))
            add_name(&lacking, needed[i].name);
    if (sandbox_works || !lacking.length)
        return found(STATE_OK, NULL, "root has those that a sandbox needs");
    return with_setting(&setting_capabilities,
                        found(STATE_MISSING, NULL, "root lacks %s", lacking.data));
}
