/*
 * sbxfs-init: process 1 of a sandbox. It starts the command as a shell would start a job, passes
 * signals to it, reports what becomes of it, and reaps. It needs only the C library.
 */
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/number.h"
#include "base/socket.h"
#include "base/wire.h"
#include "sandbox/protocol.h"

static struct init_config config = {.socket = -1};
static pid_t command;
static uint64_t unrouted_before; /* by other sandboxes in a shared network namespace */

static void send_report(int type, int value, const char *text, int fd)
{
    struct init_report report = {.type = type, .value = value};
    snprintf(report.text, sizeof report.text, "%s", text);
    if (socket_send(config.socket, &report, sizeof report, fd) < 0)
        _exit(EXIT_LAUNCH_FAILED);
}

static _Noreturn void fail(const char *what)
{
    send_report(INIT_FAILED, errno, what, -1);
    _exit(EXIT_LAUNCH_FAILED);
}

static char **read_list(struct wire *in)
{
    size_t count = wire_count(in);
    char **list = calloc(count + 1, sizeof *list);
    if (!list)
        fail("read the command");
    for (size_t i = 0; i < count; i++)
        list[i] = (char *)wire_text(in);
    return list;
}

/* The command must find its ports open. A signal that comes meanwhile is kept for it. */
static void await_network(sigset_t *signals)
{
    autoclose int namespace = open("/proc/self/ns/net", O_RDONLY);
    if (namespace < 0)
        fail("open the network namespace");
    send_report(INIT_READY, 0, "", namespace);
    for (struct control control;; sigaddset(signals, control.signal)) {
        if (read(config.socket, &control, sizeof control) != sizeof control)
            _exit(EXIT_LAUNCH_FAILED);
        if (control.type == CONTROL_START)
            return;
    }
}

/* What the first line of the script `path` names, or "" if it is no script. */
static void read_interpreter(const char *path, char *line, size_t size)
{
    autoclose int fd = open(path, O_RDONLY | O_NONBLOCK);
    ssize_t got = read(fd, line, size - 1);
    line[got > 0 ? got : 0] = '\0';
    const char *name = strncmp(line, "#!", 2) == 0 ? line + 2 + strspn(line + 2, " \t") : "";
    size_t length = strcspn(name, " \t\n");
    memmove(line, name, length);
    line[length] = '\0';
}

/* ENOENT is also what a script gives when its interpreter is missing. */
static void find_interpreter(const char *program, char *line, size_t size)
{
    const char *dirs = strchr(program, '/') ? NULL : getenv("PATH");
    if (!dirs)
        read_interpreter(program, line, size);
    for (size_t length; dirs && *dirs && !*line; dirs += length + (dirs[length] == ':')) {
        length = strcspn(dirs, ":");
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s/%s", (int)length, dirs, program);
        read_interpreter(path, line, size);
    }
}

static void make_dir(const char *variable)
{
    const char *path = getenv(variable);
    if (path && access(path, F_OK) < 0)
        mkdir(path, 0700);
}

static _Noreturn void run_command(const char *cwd, char **argv)
{
    if (config.terminal >= 0 && !config.on_demand)
        tcsetpgrp(config.terminal, getpid());
    for (int i = 0; i < 3; i++) {
        int fd = config.streams[i] >= 0 ? config.streams[i] : open("/dev/null", O_RDWR | O_CLOEXEC);
        if (dup2(fd, i) < 0)
            fail("set up the standard streams");
    }
    struct rlimit limit = {config.processes, config.processes};
    if (config.processes && setrlimit(RLIMIT_NPROC, &limit) < 0)
        fail("limit the number of processes");
    umask((mode_t)config.umask);
    make_dir("XDG_RUNTIME_DIR");
    make_dir("XDG_CACHE_HOME");
    if (config.has_git)
        init_git_settings(config.has_own_gitconfig);
    if (chdir(cwd) < 0) {
        send_report(INIT_NO_CWD, errno, "", -1);
        _exit(EXIT_LAUNCH_FAILED);
    }
    if (config.reports_start)
        send_report(INIT_STARTED, 0, "", -1);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(argv[0], argv);

    int number = errno;
    char interpreter[256] = "";
    if (number == ENOENT)
        find_interpreter(argv[0], interpreter, sizeof interpreter);
    send_report(INIT_NO_EXEC, number, interpreter, -1);
    _exit(EXIT_NOT_FOUND);
}

/*
 * The command waits until this process has let go of its streams. Else it could lock a pipe, by a
 * splice(2) that never ends, and closing that would leave this process beyond killing.
 */
static void start_command(const char *cwd, char **argv)
{
    sigset_t go;
    sigemptyset(&go);
    sigaddset(&go, SIGRTMIN);
    if ((command = fork()) < 0)
        fail("start the command");
    if (command == 0) {
        TEMP_FAILURE_RETRY(sigwaitinfo(&go, NULL));
        run_command(cwd, argv);
    }
    setpgid(command, command);
    for (int i = 0; i < 3; i++)
        close_fd(&config.streams[i]);
    kill(command, SIGRTMIN);
}

static void on_stopped(int signal)
{
    if (!config.on_demand || (signal != SIGTTIN && signal != SIGTTOU)) {
        send_report(INIT_STOPPED, signal, "", -1);
        return;
    }
    config.on_demand = false;
    send_report(INIT_WANTS_TERMINAL, 0, "", -1);
    tcsetpgrp(config.terminal, getpgid(command));
    kill(-getpgid(command), SIGCONT);
}

static _Noreturn void finish(int status)
{
    kill(-1, SIGKILL);
    while (waitpid(-1, NULL, __WALL) > 0)
        continue;
    send_report(INIT_ENDED, status, "", -1);
    _exit(0);
}

static void reap(void)
{
    int status, ending = -1;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0) {
        if (pid == command && WIFSTOPPED(status))
            on_stopped(WSTOPSIG(status));
        else if (pid == command)
            ending = status;
        if (ending >= 0 && !config.keep_children)
            break;
    }
    if (ending > 0 && init_count_unrouted() > unrouted_before)
        send_report(INIT_NO_ROUTE, 0, "", -1);
    if (ending >= 0 && (pid < 0 || !config.keep_children))
        finish(ending);
    if (ending >= 0) {
        command = 0;
        send_report(INIT_ENDED_FIRST, ending, "", -1);
    }
    if (pid < 0)
        _exit(0);
}

static void handle_control(void)
{
    struct control control;
    if (read(config.socket, &control, sizeof control) != sizeof control)
        _exit(EXIT_LAUNCH_FAILED);
    if (control.type == CONTROL_SIGNAL_ALL)
        kill(-1, control.signal);
    else if (command > 0 && control.type == CONTROL_SIGNAL_GROUP)
        kill(-getpgid(command), control.signal);
    else if (command > 0)
        kill(command, control.signal);
}

static _Noreturn void serve(void)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    struct pollfd fds[] = {{signalfd(-1, &children, 0), POLLIN}, {config.socket, POLLIN}};
    if (fds[0].fd < 0)
        fail("watch the command");
    for (;;) {
        struct signalfd_siginfo info;
        if (poll(fds, ARRAY_SIZE(fds), -1) < 0)
            continue;
        if (fds[0].revents && read(fds[0].fd, &info, sizeof info) > 0)
            reap();
        if (fds[1].revents)
            handle_control();
    }
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], INIT_PROBE) == 0)
        _exit(init_probe(argv[2]));
    /* This keeps the command from tracing this process, and from taking its descriptors. */
    prctl(PR_SET_DUMPABLE, 0);
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);

    struct buffer text = {0};
    autoclose int source = argc == 2 && getpid() == 1 ? number_parse_int(argv[1]) : -1;
    bool loaded = file_read_all(source, SIZE_MAX / 2, &text) == 0;
    struct wire in = {text.data, text.length};
    size_t size;
    const char *bytes = wire_bytes(&in, &size);
    if (!loaded || size != sizeof config) {
        fputs("sbxfs-init is started by the sbxfs of the same version, not by hand\n", stderr);
        _exit(EXIT_LAUNCH_FAILED);
    }
    memcpy(&config, bytes, size);
    const char *cwd = wire_text(&in);
    char **arguments = read_list(&in);
    environ = read_list(&in);

    if (!arguments[0])
        fail("read the command");
    if (close_range(3, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        fail("close inherited descriptors");
    if (setsid() < 0 || (config.terminal >= 0 && ioctl(config.terminal, TIOCSCTTY, 0) < 0))
        fail("take the terminal");
    sigset_t early;
    sigemptyset(&early);
    if (config.is_served)
        await_network(&early);
    else
        send_report(INIT_READY, 0, "", -1);

    close_fd(&source);
    if (config.shares_network)
        unrouted_before = init_count_unrouted();
    start_command(cwd, arguments);
    for (int signal = 1; signal < NSIG; signal++)
        if (sigismember(&early, signal) > 0)
            kill(command, signal);
    serve();
}
