#include "base/spawn.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/userns.h"

static pid_t start_directly(const struct spawn *spawn, const int *fds)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    if (spawn->detached) {
        sigset_t all;
        sigfillset(&all);
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF |
                                                  POSIX_SPAWN_SETSIGMASK);
        posix_spawnattr_setsigdefault(&attributes, &all);
        posix_spawnattr_setsigmask(&attributes, &all);
    }
    int failure = spawn->dir ? posix_spawn_file_actions_addchdir_np(&actions, spawn->dir) : 0;
    for (int i = 0; i < (int)spawn->fd_count && !failure; i++)
        if (fds[i] != SPAWN_INHERIT)
            failure = posix_spawn_file_actions_adddup2(&actions, fds[i], i);
    pid_t pid = 0;
    if (!failure)
        failure = posix_spawnp(&pid, spawn->program ?: spawn->argv[0], &actions, &attributes,
                               spawn->argv, spawn->env ?: environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure ? -failure : pid;
}

static int detach(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    return setsid();
}

/* Returns only on failure. */
static int exec_in_child(const struct spawn *spawn, const int *fds, pid_t parent, struct error *err)
{
    const char *program = spawn->program ?: spawn->argv[0];
    for (int i = 0; i < (int)spawn->fd_count; i++)
        if (fds[i] != SPAWN_INHERIT && dup2(fds[i], i) < 0)
            return error_system(err, errno, "cannot run %s", program);
    if ((spawn->detached && detach() < 0) || (spawn->dir && chdir(spawn->dir) < 0))
        return error_system(err, errno, "cannot run %s", program);
    int result = spawn->prepare ? spawn->prepare(spawn->context, err) : 0;
    if (result < 0)
        return result;
    /* This comes after `prepare`, because a change of user clears it. */
    if (spawn->death_signal &&
        (prctl(PR_SET_PDEATHSIG, spawn->death_signal) < 0 || getppid() != parent))
        return error_set(err, ESRCH, "cannot run %s: its parent has ended", program);
    /* Not always execvpe(3): it would hand a file of unknown format to the shell. */
    if (strchr(program, '/'))
        execve(program, spawn->argv, spawn->env ?: environ);
    else
        execvpe(program, spawn->argv, spawn->env ?: environ);
    return error_system(err, errno, "cannot run %s", program);
}

static pid_t start_by_fork(const struct spawn *spawn, const int *fds)
{
    pid_t parent = getpid(), pid = fork();
    if (pid != 0)
        return pid < 0 ? -errno : pid;
    struct error err = {0};
    exec_in_child(spawn, fds, parent, &err);
    if (spawn->on_failure)
        _exit(spawn->on_failure(&err));
    dprintf(STDERR_FILENO, "%s\n", err.message);
    _exit(127);
}

/* A descriptor for `fd` that is at least `floor`, so that placing another cannot overwrite it. */
static int lift(int fd, int floor)
{
    if (fd >= floor)
        return fd;
    autoclose int null = fd == SPAWN_NULL ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
    if (fd == SPAWN_NULL && null < 0)
        return -errno;
    int copy =
        null >= floor ? steal_fd(&null) : fcntl(null < 0 ? fd : null, F_DUPFD_CLOEXEC, floor);
    return copy < 0 ? -errno : copy;
}

pid_t spawn_start(const struct spawn *spawn)
{
    if (spawn->fd_count > SPAWN_FDS_MAX)
        return -EINVAL;
    int fds[SPAWN_FDS_MAX], count = (int)spawn->fd_count, ready = 0;
    pid_t result = 0;
    for (; ready < count && result == 0; ready++) {
        int fd = spawn->fds[ready];
        fds[ready] = fd == SPAWN_INHERIT ? fd : lift(fd, count);
        if (fd != SPAWN_INHERIT && fds[ready] < 0)
            result = fds[ready];
    }
    int withheld = result == 0 && !spawn->may_mount ? userns_withhold(CAP_SYS_ADMIN) : 0;
    if (withheld < 0)
        result = withheld;
    if (result == 0)
        result = spawn->prepare || spawn->death_signal ? start_by_fork(spawn, fds)
                                                       : start_directly(spawn, fds);
    if (withheld > 0)
        userns_pass_on(CAP_SYS_ADMIN);
    for (int i = 0; i < ready; i++)
        if (fds[i] != spawn->fds[i])
            close_fd(&fds[i]);
    return result;
}

int spawn_wait(pid_t pid, int timeout_ms)
{
    if (pid <= 0)
        return error_value(pid);
    int64_t deadline = clock_monotonic_ms() + timeout_ms;
    autoclose int ended = timeout_ms ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    int status = 0;
    pid_t got;
    while ((got = TEMP_FAILURE_RETRY(waitpid(pid, &status, timeout_ms ? WNOHANG : 0))) == 0) {
        int64_t left = deadline - clock_monotonic_ms();
        if (left <= 0) {
            kill(pid, SIGKILL);
            TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
            return -ETIMEDOUT;
        }
        /* Some containers refuse pidfd_open(2). This is then a short sleep. */
        poll(&(struct pollfd){ended, POLLIN}, 1, ended < 0 ? 1 : (int)left);
    }
    return got < 0 ? -errno : status;
}

int spawn_output(char *const *argv, char *const *env, size_t limit, int timeout_ms,
                 struct buffer *out)
{
    autoclose int output = memfd_create("output", MFD_CLOEXEC);
    if (output < 0)
        return -errno;
    struct spawn spawn = {argv, env, SPAWN_FDS(SPAWN_NULL, output, SPAWN_NULL)};
    int status = spawn_wait(spawn_start(&spawn), timeout_ms);
    /* A process that inherited an ignored SIGCHLD gets no status. */
    if (status < 0 && status != -ECHILD)
        return status;
    return file_read_from_start(output, limit, out);
}
