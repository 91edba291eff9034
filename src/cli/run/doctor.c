/* sbxfs doctor: tries each thing that sbxfs needs of the host, as the calling user. */
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/json.h"
#include "base/mountinfo.h"
#include "base/number.h"
#include "base/program.h"
#include "base/spawn.h"
#include "base/userns.h"
#include "cli/run/container.h"
#include "cli/run/run.h"
#include "ipc/mounts.h"
#include "ipc/workspace.h"
#include "sandbox/cgroup.h"
#include "sandbox/probe.h"

enum {
    WATCHES_ADVISED = 65536,
    SYMBOLS_MAX = 64 << 20,
};

/* -1 if this kernel has no such setting. */
static long read_setting(const char *path)
{
    autobuffer struct buffer text = {0};
    uint64_t value;
    if (file_read(AT_FDCWD, path, 64, &text) < 0)
        return -1;
    return number_scan(&(const char *){text.data}, 10, LONG_MAX, &value) < 0 ? -1 : (long)value;
}

/* Why no sandbox starts, or NULL. Several checks ask. */
static const char *sandbox_failure(void)
{
    static struct error err;
    static int result = 1;
    if (result > 0)
        result = sandbox_probe(&err);
    return result < 0 ? err.message : NULL;
}

static struct finding check_kernel(void)
{
    struct utsname host = {0};
    uname(&host);
    if (strverscmp(host.release, "5.14") < 0)
        return found(STATE_MISSING, "use Linux 5.14 or later", "Linux %s is too old", host.release);
    return found(STATE_OK, NULL, "Linux %s", host.release);
}

static struct finding check_fuse(void)
{
    struct stat st;
    autoclose int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    if (fd < 0 && errno == EACCES)
        return found(STATE_MISSING,
                     container_is_around() ? "as root: chmod 666 /dev/fuse, on the container's host"
                                           : "as root: chmod 666 /dev/fuse",
                     "cannot open /dev/fuse: %s", strerror(EACCES));
    if (fd < 0 && errno == EPERM)
        return with_setting(&setting_device,
                            found(STATE_MISSING, "allow the device c 10:229 in this control group",
                                  "cannot open /dev/fuse: %s", strerror(EPERM)));
    if (fd < 0)
        return with_setting(&setting_device,
                            found(STATE_MISSING,
                                  "as root: modprobe fuse; give a container --device /dev/fuse",
                                  "cannot open /dev/fuse: %s", strerror(errno)));
    /* Until it is mounted, the real device refuses to be read. */
    char byte;
    if (fstat(fd, &st) < 0 || !S_ISCHR(st.st_mode) || read(fd, &byte, 1) >= 0)
        return found(STATE_MISSING, "as root: rm /dev/fuse && mknod -m 666 /dev/fuse c 10 229",
                     "/dev/fuse is not the FUSE device");
    return found(STATE_OK, NULL, "/dev/fuse");
}

static struct finding check_state(void)
{
    static const char fix[] = "set SBXFS_STATE_DIR to a directory of your own";
    struct error err;
    autofree char *root = workspace_state_root(&err);
    if (!root)
        return found(STATE_MISSING, fix, "%s", err.message);
    char nearest[PATH_MAX];
    snprintf(nearest, sizeof nearest, "%s/.", root);
    while (access(nearest, W_OK | X_OK) < 0) {
        char *slash = strrchr(nearest, '/');
        if (errno != ENOENT || !slash)
            return with_setting(&setting_volume, found(STATE_MISSING, fix, "cannot write to %s: %s",
                                                       root, strerror(errno)));
        slash[slash == nearest] = '\0';
    }
    struct stat st;
    if (stat(root, &st) == 0 && workspace_check_root(root, &st, &err) < 0)
        return with_setting(&setting_volume, found(STATE_MISSING, NULL, "%s", err.message));
    struct statfs fs;
    if (container_is_around() && statfs(nearest, &fs) == 0 && fs.f_type == OVERLAYFS_SUPER_MAGIC)
        return with_setting(
            &setting_volume,
            found(STATE_NOTE, NULL,
                  "%s is in the container's own layer, so sessions and drafts end with it", root));
    return found(STATE_OK, NULL, "%s", root);
}

/* `mounter` is who mounts for this user. */
static struct finding try_mount(const char *mounter)
{
    autofree char *root = workspace_state_root(NULL);
    if (!root || check_fuse().state != STATE_OK || check_state().state != STATE_OK)
        return found(STATE_NOTE, NULL,
                     "no mount was tried, for lack of the FUSE device or the state directory");
    /* An interruption must not leave the mount behind. */
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    struct error err;
    int result = mounts_try_view(root, &err);
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (result == 0)
        return found(STATE_OK, NULL, "%s can mount in %s", mounter, root);
    if (userns_has_capability(CAP_SYS_ADMIN))
        return found(STATE_MISSING, "allow mounts in the seccomp and AppArmor profiles", "%s",
                     err.message);
    if (geteuid() == 0)
        return found(STATE_MISSING,
                     "give a container CAP_SYS_ADMIN, and allow mounts in its seccomp and AppArmor "
                     "profiles",
                     "%s", err.message);
    autofree char *fix = text_format(
        "set SBXFS_STATE_DIR to a place where fusermount3 may mount, such as one in your home. Or, "
        "if AppArmor refuses, as root: add `mount fstype=" SBXFS_MOUNT_TYPE
        " -> \"%s/**/\", umount "
        "\"%s/**/\",` to /etc/apparmor.d/local/fusermount3, and run apparmor_parser -r "
        "/etc/apparmor.d/fusermount3",
        root, root);
    return found(STATE_MISSING, fix, "%s", err.message);
}

static struct finding check_root_mount(void)
{
    return try_mount("root");
}

static struct finding check_fusermount(void)
{
    if (geteuid() == 0)
        return found(STATE_OK, NULL, "root does not need it");
    if (userns_has_capability(CAP_SYS_ADMIN))
        return try_mount("not needed: this process");
    if (!mounts_fusermount_has_power())
        return with_setting(
            &setting_entry_point,
            found(STATE_MISSING,
                  "start sbxfs through sbxfs-enter, which mounts without it once user namespaces "
                  "are allowed; see sbxfs-kubernetes(7)",
                  "a setuid program cannot gain CAP_SYS_ADMIN and CAP_DAC_OVERRIDE here"));
    autofree char *path = program_find_host("fusermount3");
    struct stat st;
    if (!path || stat(path, &st) < 0)
        return found(STATE_MISSING, "install the package fuse3", "there is no fusermount3");
    if (!(st.st_mode & S_ISUID) || st.st_uid != 0)
        return found(STATE_MISSING, "install the package fuse3 again", "%s is not setuid root",
                     path);
    return try_mount(path);
}

static struct finding check_bubblewrap(void)
{
    static const char upgrade[] = "upgrade the package bubblewrap";
    autofree char *path = program_find_host("bwrap");
    autobuffer struct buffer text = {0};
    if (!path || spawn_output((char *[]){path, "--version", NULL}, NULL, 256, 0, &text) < 0 ||
        !text.length)
        return found(STATE_MISSING, "install the package bubblewrap",
                     "there is no bwrap that runs");
    text.data[strcspn(text.data, "\n")] = '\0';
    if (strverscmp(text.data, "bubblewrap 0.8") < 0)
        return found(STATE_MISSING, upgrade, "%s is older than 0.8", text.data);
    if (strverscmp(text.data, "bubblewrap 0.12") < 0)
        return found(STATE_NOTE, upgrade,
                     "%s: before 0.12, two runs of a session can race it into making an empty "
                     "file or directory on the host",
                     text.data);
    return found(STATE_OK, NULL, "%s", text.data);
}

static int try_user_namespace(void)
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(unshare(CLONE_NEWUSER) < 0 ? errno : 0);
    int status;
    return pid < 0 || waitpid(pid, &status, 0) < 0 ? errno : WEXITSTATUS(status);
}

static struct finding check_user_namespaces(void)
{
    /* Root needs them only for a profile's `user`. */
    enum state state = geteuid() == 0 ? STATE_NOTE : STATE_MISSING;
    if (read_setting("/proc/sys/user/max_user_namespaces") == 0)
        return found(state, "as root: sysctl user.max_user_namespaces=16384", "none are allowed");
    if (read_setting("/proc/sys/kernel/unprivileged_userns_clone") == 0)
        return found(state, "as root: sysctl kernel.unprivileged_userns_clone=1",
                     "only root may make them");
    int failure = try_user_namespace();
    if (failure)
        return found(state, "in a container, allow them in its seccomp and AppArmor profiles",
                     "cannot make one: %s", strerror(failure));
    return found(STATE_OK, NULL, "allowed");
}

static struct finding check_apparmor(void)
{
    if (read_setting("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") <= 0)
        return found(STATE_OK, NULL, "does not restrict user namespaces");
    if (geteuid() != 0 && !sandbox_failure())
        return found(STATE_OK, NULL, "lets bubblewrap use user namespaces");
    return found(geteuid() == 0 ? STATE_NOTE : STATE_MISSING,
                 "as root: echo 'profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' "
                 ">/etc/apparmor.d/bwrap && apparmor_parser -r /etc/apparmor.d/bwrap",
                 "restricts the user namespaces of users other than root");
}

static struct finding check_profile(void)
{
    return container_check_profile(!sandbox_failure());
}

static struct finding check_proc(void)
{
    return container_check_proc(!sandbox_failure());
}

static struct finding check_capabilities(void)
{
    return container_check_capabilities(!sandbox_failure());
}

static struct finding check_sandbox(void)
{
    if (sandbox_failure())
        return found(STATE_MISSING,
                     "mend what is missing above; for a container, see sbxfs-kubernetes(7)", "%s",
                     sandbox_failure());
    return found(STATE_OK, NULL, "starts, and has no way out but its proxy");
}

static struct finding check_watches(void)
{
    autoclose int fd = inotify_init1(IN_CLOEXEC);
    if (fd < 0)
        return found(STATE_NOTE, "as root: sysctl fs.inotify.max_user_instances=1024",
                     "cannot watch files (%s), so caches are short", strerror(errno));
    long watches = read_setting("/proc/sys/fs/inotify/max_user_watches");
    if (watches < WATCHES_ADVISED)
        return found(STATE_NOTE, "as root: sysctl fs.inotify.max_user_watches=524288",
                     "only %ld directories can be watched; any more are cached briefly", watches);
    return found(STATE_OK, NULL, "%ld directories", watches);
}

static struct finding check_passthrough(void)
{
    autobuffer struct buffer symbols = {0};
    if (file_read(AT_FDCWD, "/proc/kallsyms", SYMBOLS_MAX, &symbols) < 0 || !symbols.length)
        return found(STATE_NOTE, NULL, "cannot tell; sbxfs status shows it for a running session");
    if (!strstr(symbols.data, " fuse_passthrough_"))
        return found(STATE_NOTE, "use Linux 6.9 or later, with CONFIG_FUSE_PASSTHROUGH",
                     "the kernel lacks it, so writes are slower");
    if (!userns_is_initial())
        return found(STATE_NOTE, NULL, "not available in a user namespace, so writes are slower");
    if (geteuid() != 0)
        return found(STATE_NOTE, "if that matters, run sbxfs as root with a profile's `user`",
                     "only root may use it, so writes are slower");
    return found(STATE_OK, NULL, "available");
}

static struct finding check_limits(void)
{
    struct error err;
    const uint64_t limits[CGROUP_CONTROLLERS] = {
        [CGROUP_MEMORY] = 1 << 30, [CGROUP_PIDS] = geteuid() == 0 ? 512 : 0};
    struct cgroup *cgroup = cgroup_create(limits, &err);
    if (!cgroup)
        return with_setting(&setting_limits, found(STATE_NOTE, NULL, "%s", err.message));
    cgroup_remove(cgroup);
    return found(STATE_OK, NULL, "memory and processes can be limited");
}

enum condition {
    FOR_ROOT = 1,
    IN_CONTAINER = 2,
};

static const struct check {
    const char *name;
    struct finding (*run)(void);
    unsigned conditions;
} checks[] = {
    {"kernel", check_kernel},
    {"FUSE device", check_fuse},
    {"seccomp", container_check_seccomp, IN_CONTAINER},
    {"/proc", check_proc, IN_CONTAINER},
    {"AppArmor profile", check_profile, IN_CONTAINER},
    {"capabilities", check_capabilities, IN_CONTAINER | FOR_ROOT},
    {"fusermount3", check_fusermount},
    {"mount", check_root_mount, FOR_ROOT},
    {"bubblewrap", check_bubblewrap},
    {"user namespaces", check_user_namespaces},
    {"AppArmor", check_apparmor},
    {"sandbox", check_sandbox},
    {"watches", check_watches},
    {"passthrough", check_passthrough},
    {"limits", check_limits},
    {"state", check_state},
};

static void print_advice(const char *label, const char *text)
{
    if (text)
        printf("%-25s %s: %s\n", "", label, text);
}

static int doctor_main(const struct arguments *args)
{
    static const char *const states[] = {"ok", "note", "missing"};
    autojson json_t *items = json_array();
    bool as_json = arguments_get(args, "json"), usable = true;
    unsigned met = (geteuid() == 0 ? FOR_ROOT : 0) | (container_is_around() ? IN_CONTAINER : 0);
    for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
        if (checks[i].conditions & ~met)
            continue;
        struct finding finding = checks[i].run();
        usable &= finding.state != STATE_MISSING;
        autofree char *detail = text_escape(finding.detail);
        autofree char *fix = *finding.fix ? text_escape(finding.fix) : NULL;
        struct container_setting setting = finding.setting && met & IN_CONTAINER
                                               ? *finding.setting
                                               : (struct container_setting){0};
        json_array_append_new(items, json_pack("{ss ss ss? ss? ss* ss*}", "name", checks[i].name,
                                               "state", states[finding.state], "detail", detail,
                                               "fix", fix, "kubernetes", setting.kubernetes,
                                               "docker", setting.docker));
        if (as_json)
            continue;
        printf("%-8s %-16s %s\n", states[finding.state], checks[i].name, detail ?: "");
        print_advice("fix", fix);
        print_advice("Kubernetes", setting.kubernetes);
        print_advice("docker, podman", setting.docker);
    }
    autojson json_t *result = json_pack("{sb sO}", "ok", usable, "items", items);
    if (as_json && json_dumpf(result, stdout, JSON_COMPACT) == 0)
        putchar('\n');
    return usable ? 0 : EXIT_REFUSED;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "check that this host has what sbxfs needs, and say how to fix it",
    .details = "It exits 1 if anything is missing. A note means that sbxfs works, with less.",
    .flags = (const struct flag[]){FLAG_JSON, {NULL}},
    .main = doctor_main,
};
