/* sbxfs-keeper detach|serve WORKSPACE...: see ipc/keeper_client.h. */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/command.h"
#include "base/path.h"
#include "base/program.h"
#include "base/socket.h"
#include "base/spawn.h"
#include "ipc/keeper_client.h"
#include "ipc/layout.h"
#include "ipc/mounts.h"

enum {
    GRACE_MS = 10 * 1000,
    ORPHAN_MS = 2000,
    /* A child that crashes this often in a row, each time this soon, will not get better. */
    CRASHES_MAX = 5,
    CRASH_MS = 2000,
};

struct child {
    const char *name;
    pid_t pid; /* 0 while it does not run */
    int status;
    int64_t started_ms;
    unsigned crashes;
};

static struct {
    struct workspace workspace;
    bool serve;
    bool stop_asked;
    bool childless;
    int signals, stopper;
    struct child daemon, sidecar;
} keeper = {.daemon.name = "sbxfs-daemon", .sidecar.name = "sbxfs-sidecar"};

/* A session of its own keeps a terminal's Ctrl-C for the keeper, which stops them in order. */
static int prepare_child(void *context, struct error *err)
{
    sigset_t none;
    sigemptyset(&none);
    if (setsid() < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0)
        return error_system(err, errno, "cannot start %s", (char *)context);
    return 0;
}

static int report_failure(const struct error *err)
{
    report("%s", err->message);
    return SIDECAR_CANNOT_START;
}

/* Children die with the keeper: only all three together are a workspace. */
static int start(struct child *child, char **argv, int listener, struct error *err)
{
    autofree char *program = argv[0] = program_find(child->name, err);
    if (!program)
        return -ENOENT;
    _Static_assert(KEEPER_LISTENER_FD == 3, "the position in SPAWN_FDS");
    pid_t pid = spawn_start(&(struct spawn){
        argv,
        SPAWN_FDS(SPAWN_INHERIT, SPAWN_INHERIT, SPAWN_INHERIT, listener),
        .may_mount = true, /* the daemon drops it, but learns from it whose files it can map */
        .death_signal = SIGKILL,
        .prepare = prepare_child,
        .context = program,
        .on_failure = report_failure,
    });
    if (pid < 0)
        return error_system(err, pid, "cannot start %s", program);
    child->pid = pid;
    child->started_ms = clock_monotonic_ms();
    return 0;
}

static int start_sidecar(struct error *err)
{
    char *argv[WORKSPACE_WORDS + 3] = {NULL, keeper.serve ? "serve" : "detach"};
    workspace_to_words(&keeper.workspace, argv + 2);
    return start(&keeper.sidecar, argv, KEEPER_LISTENER_FD, err);
}

static int start_both(struct error *err)
{
    const char *dir = keeper.workspace.dir;
    keeper_clean(&keeper.workspace, false);
    /* A snapshot tells a sidecar that it takes over from another, under the same daemon. */
    autofree char *snapshot = path_join(dir, LAYOUT_POLICY_SNAPSHOT);
    if (!snapshot || (unlink(snapshot) < 0 && errno != ENOENT))
        return error_system(err, errno, "cannot write to %s", dir);
    autoclose int listener = socket_listen(dir, LAYOUT_DAEMON_SOCKET);
    if (listener < 0)
        return error_system(err, listener, "cannot listen in %s", dir);
    int result = start_sidecar(err);
    char *argv[] = {NULL, keeper.workspace.dir, NULL};
    return result < 0 ? result : start(&keeper.daemon, argv, listener, err);
}

/* Waits for a signal, a child's end or a connection that asks it to stop. */
static void wait_for_event(int timeout_ms)
{
    struct pollfd fds[] = {{.fd = keeper.signals, .events = POLLIN},
                           {.fd = keeper.stop_asked ? -1 : keeper.stopper, .events = POLLIN}};
    poll(fds, ARRAY_SIZE(fds), timeout_ms);
    /* The connection stays open, and ends with this process. */
    if (fds[1].revents && socket_accept(keeper.stopper, 0) >= 0)
        keeper.stop_asked = true;
    for (struct signalfd_siginfo info; read(keeper.signals, &info, sizeof info) > 0;)
        keeper.stop_asked |= info.ssi_signo != SIGCHLD;
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        struct child *child = pid == keeper.daemon.pid ? &keeper.daemon : &keeper.sidecar;
        if (pid == child->pid) {
            child->pid = 0;
            child->status = status;
        }
    }
    keeper.childless = pid < 0;
}

static void signal_and_wait(struct child *child, int signal, int timeout_ms)
{
    int64_t deadline = clock_monotonic_ms() + timeout_ms;
    if (child->pid)
        kill(child->pid, signal);
    for (int64_t left = timeout_ms; child->pid && left > 0; left = deadline - clock_monotonic_ms())
        wait_for_event((int)left);
}

static void end(struct child *child)
{
    signal_and_wait(child, SIGTERM, GRACE_MS);
    signal_and_wait(child, SIGKILL, GRACE_MS / 2);
    /* It has been killed, and so will do nothing more once its wait in the kernel is over. */
    if (child->pid)
        report("%s waits for a file system that does not answer, and is left behind", child->name);
    child->pid = 0;
}

/* The daemon's notifier and the sidecar's sandboxes become ours, and end soon after the daemon. */
static void await_orphans(void)
{
    int64_t deadline = clock_monotonic_ms() + ORPHAN_MS;
    for (int64_t left = 0; left >= 0; left = deadline - clock_monotonic_ms()) {
        wait_for_event((int)left);
        if (keeper.childless)
            return;
    }
}

static bool exited_with(const struct child *child, int code)
{
    return WIFEXITED(child->status) && WEXITSTATUS(child->status) == code;
}

static bool worth_restarting(struct child *child)
{
    bool signaled = WIFSIGNALED(child->status);
    report("%s ended with %s %d", child->name, signaled ? "signal" : "exit code",
           signaled ? WTERMSIG(child->status) : WEXITSTATUS(child->status));
    bool killed = signaled && WTERMSIG(child->status) == SIGKILL;
    bool soon = clock_monotonic_ms() - child->started_ms < CRASH_MS;
    child->crashes = soon && !killed ? child->crashes + 1 : 0;
    return child->crashes < CRASHES_MAX;
}

enum outcome {
    OUTCOME_STOPPED,
    OUTCOME_FAILED,
    OUTCOME_DAEMON_DIED,
};

static enum outcome supervise(void)
{
    struct error err;
    int result = start_both(&err);
    while (result == 0) {
        wait_for_event(-1);
        if (keeper.stop_asked)
            return OUTCOME_STOPPED;
        if (!keeper.daemon.pid)
            return OUTCOME_DAEMON_DIED;
        if (keeper.sidecar.pid)
            continue;
        if (exited_with(&keeper.sidecar, 0))
            return OUTCOME_STOPPED;
        if (exited_with(&keeper.sidecar, SIDECAR_LOST_DAEMON))
            return OUTCOME_DAEMON_DIED;
        if (exited_with(&keeper.sidecar, SIDECAR_CANNOT_START) ||
            !worth_restarting(&keeper.sidecar))
            return OUTCOME_FAILED;
        result = start_sidecar(&err);
    }
    report("%s", err.message);
    return OUTCOME_FAILED;
}

static int keep(void)
{
    enum outcome outcome;
    do {
        outcome = supervise();
        end(&keeper.sidecar);
        end(&keeper.daemon);
        await_orphans();
    } while (outcome == OUTCOME_DAEMON_DIED && worth_restarting(&keeper.daemon) && keeper.serve &&
             !keeper.stop_asked);
    /* After a crash, bare mounts stay and refuse everything until the next command. */
    if (outcome == OUTCOME_STOPPED)
        keeper_clean(&keeper.workspace, true);
    else
        mounts_clear_views(keeper.workspace.dir, NULL);
    return outcome != OUTCOME_STOPPED;
}

/* Lets go of whatever the first user of the workspace happened to hold or have set. */
static int forget_caller(void)
{
    closefrom(KEEPER_LOCK_FD + 1);
    umask(077);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigset_t handled;
    sigemptyset(&handled);
    const int numbers[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        sigaddset(&handled, numbers[i]);
    /* mount(8) gives its helpers no PATH. */
    if (chdir("/") < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        setenv("PATH", "/usr/local/bin:/usr/bin:/bin", 0) < 0 ||
        sigprocmask(SIG_SETMASK, &handled, NULL) < 0 ||
        (keeper.signals = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        return -errno;
    keeper.stopper = socket_listen(keeper.workspace.dir, KEEPER_SOCKET);
    return keeper.stopper < 0 ? keeper.stopper : 0;
}

int main(int argc, char **argv)
{
    if (argc != WORKSPACE_WORDS + 2) {
        report("sbxfs-keeper is started by sbxfs; see sbxfs serve --help");
        return EXIT_USAGE;
    }
    workspace_from_words(&keeper.workspace, argv + 2);
    keeper.serve = strcmp(argv[1], "serve") == 0;
    pid_t pid = keeper.serve || setsid() < 0 ? 0 : fork();
    if (pid > 0)
        _exit(0);
    int result = pid < 0 ? -errno : forget_caller();
    if (result < 0) {
        report("cannot start the workspace in %s: %s", keeper.workspace.dir, strerror(-result));
        return EXIT_REFUSED;
    }
    return keep();
}
