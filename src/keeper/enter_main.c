/*
 * sbxfs-enter COMMAND...: a container's entry point. It runs the command where an ordinary user may
 * mount: in a user and a mount namespace, with CAP_SYS_ADMIN over those alone. So the container
 * needs no capability and no setuid program.
 */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/command.h"
#include "base/file.h"
#include "base/spawn.h"
#include "base/userns.h"
#include "ipc/mounts.h"
#include "sandbox/protocol.h"

enum {
    CHILDREN_MAX = 1 << 20
};

/* With fusermount3, other users' files keep their owners, which these namespaces cannot map. */
static bool has_other_way(void)
{
    return geteuid() == 0 || userns_has_capability(CAP_SYS_ADMIN) || mounts_fusermount_has_power();
}

/*
 * The directory in /proc of the container's main process, which is the oldest child of its init.
 * The init itself stays outside: a runtime enters a container through it, as a root that these
 * namespaces lack.
 */
static int open_main_process(void)
{
    autobuffer struct buffer children = {0};
    if (file_read(AT_FDCWD, "/proc/1/task/1/children", CHILDREN_MAX, &children) < 0 ||
        !children.length)
        return -1;
    char path[32];
    snprintf(path, sizeof path, "/proc/%.*s", (int)strcspn(children.data, " "), children.data);
    return open(path, O_PATH | O_CLOEXEC);
}

/* A command that is added to a container is to see the same mounts. 1 if it has joined. */
static int join_main_process(struct error *err)
{
    autoclose int process = open_main_process();
    autoclose int user = openat(process, "ns/user", O_RDONLY | O_CLOEXEC);
    autoclose int mounts = openat(process, "ns/mnt", O_RDONLY | O_CLOEXEC);
    autofree char *cwd = getcwd(NULL, 0);
    /* If a pod's containers share their processes, it may be another's, with other files. */
    struct stat ours, theirs;
    if (user < 0 || mounts < 0 || stat("/", &ours) < 0 ||
        fstatat(process, "root", &theirs, 0) < 0 || ours.st_dev != theirs.st_dev ||
        ours.st_ino != theirs.st_ino || setns(user, CLONE_NEWUSER) < 0)
        return 0;
    if (setns(mounts, CLONE_NEWNS) < 0 || !cwd || chdir(cwd) < 0)
        return error_system(err, errno, "cannot join the container's main process");
    return 1;
}

/* A child finds out, since there is no way back from a namespace that is half made. */
static bool can_make_namespaces(void)
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(userns_enter(CLONE_NEWNS) < 0);
    return pid > 0 && spawn_wait(pid, 0) == 0;
}

static int enter(struct error *err)
{
    int result = join_main_process(err);
    if (result < 0)
        return result;
    /* A hub mounts nothing. What does mount will fail, and `sbxfs doctor` says why. */
    if (result == 0 && !can_make_namespaces())
        return 0;
    if ((result == 0 && (result = userns_enter(CLONE_NEWNS)) < 0) ||
        (result = userns_keep_capability(CAP_SYS_ADMIN)) < 0)
        return error_system(err, result, "cannot make a namespace for mounts");
    return 0;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argv[1][0] == '-') {
        report("usage: sbxfs-enter COMMAND [ARGUMENT]...; see sbxfs-kubernetes(7)");
        return EXIT_USAGE;
    }
    struct error err;
    if (!has_other_way() && enter(&err) < 0) {
        report("%s", err.message);
        return EXIT_LAUNCH_FAILED;
    }
    execvp(argv[1], argv + 1);
    int failure = errno;
    report("cannot run %s: %s", argv[1], strerror(failure));
    return failure == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}
