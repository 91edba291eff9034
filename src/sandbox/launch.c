#include "sandbox/launch.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <termios.h>

#include "base/file.h"
#include "base/program.h"
#include "base/socket.h"
#include "base/spawn.h"
#include "sandbox/protocol.h"

struct launch {
    pid_t pid;
    int control;
    int terminal;
    int pipes[3];
    bool ended;
};

/* Keeps a copy of `fd`, at a number that spawn_start() need not move. */
static int set_child_fd(int *child_fds, int number, int fd)
{
    child_fds[number] = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, SUPERVISOR_FD_END);
    return child_fds[number] < 0 ? -errno : 0;
}

static int open_control(struct launch *launch, int *child_fds)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    launch->control = pair[0];
    autoclose int theirs = pair[1];
    return set_child_fd(child_fds, SUPERVISOR_CONTROL, theirs);
}

/* In a file, because arguments and environments show in process lists. */
static int write_spec(const struct launch_spec *spec, int *child_fds)
{
    autobuffer struct buffer bytes = {0};
    launch_spec_encode(spec, &bytes);
    autoclose int fd = file_in_memory(&bytes);
    return fd < 0 ? fd : set_child_fd(child_fds, SUPERVISOR_SPEC, fd);
}

static int open_terminal(struct launch *launch, const struct launch_io *io, int *child_fds)
{
    int master = launch->terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (master < 0 || unlockpt(master) < 0)
        return -errno;
    autoclose int slave = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    struct winsize size = {.ws_row = io->rows, .ws_col = io->columns};
    if (slave < 0 || ioctl(master, TIOCSWINSZ, &size) < 0 ||
        (io->modes && tcsetattr(slave, TCSANOW, io->modes) < 0))
        return -errno;
    return set_child_fd(child_fds, SUPERVISOR_TERMINAL, slave);
}

static int open_stream(struct launch *launch, int stream, int given, int *child_fds)
{
    int number = SUPERVISOR_STREAMS + stream;
    if (given == LAUNCH_NULL)
        return 0;
    if (given == LAUNCH_TERMINAL)
        given = child_fds[SUPERVISOR_TERMINAL];
    if (given == LAUNCH_STDOUT)
        given = child_fds[SUPERVISOR_STREAMS + STDOUT_FILENO];
    if (given != LAUNCH_PIPE)
        return set_child_fd(child_fds, number, given);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    launch->pipes[stream] = ends[stream == STDIN_FILENO];
    autoclose int theirs = ends[stream != STDIN_FILENO];
    if (fcntl(launch->pipes[stream], F_SETFL, O_NONBLOCK) < 0)
        return -errno;
    return set_child_fd(child_fds, number, theirs);
}

static int open_all(struct launch *launch, const struct launch_spec *spec,
                    const struct launch_io *io, int *child_fds, struct error *err)
{
    bool terminal = io->terminal;
    for (int i = 0; i < 3; i++)
        terminal |= io->streams[i] == LAUNCH_TERMINAL;
    int result = terminal ? open_terminal(launch, io, child_fds) : 0;
    if (result < 0)
        return error_system(err, result, "cannot open a pseudo-terminal");
    result = open_control(launch, child_fds) ?: write_spec(spec, child_fds);
    if (result == 0 && spec->shares_network)
        result = set_child_fd(child_fds, SUPERVISOR_NETWORK, io->network);
    for (int i = 0; i < 3 && result == 0; i++)
        result = open_stream(launch, i, io->streams[i], child_fds);
    return result < 0 ? error_system(err, result, "cannot prepare the sandbox") : 0;
}

struct launch *launch_start(const struct launch_spec *spec, const struct launch_io *io,
                            struct error *err)
{
    autofree char *program = program_find("sbxfs-sandbox", err);
    if (!program)
        return NULL;
    struct launch *launch = malloc(sizeof *launch);
    if (!launch) {
        error_system(err, ENOMEM, "cannot prepare the sandbox");
        return NULL;
    }
    *launch = (struct launch){.control = -1, .terminal = -1, .pipes = {-1, -1, -1}};
    /* What the supervisor gets, by the number that it will have there. */
    int child_fds[SUPERVISOR_FD_END];
    for (int i = 0; i < SUPERVISOR_FD_END; i++)
        child_fds[i] = SPAWN_NULL;
    char *argv[6] = {program}, **flag = argv + 1;
    if (io->terminal_on_demand)
        *flag++ = SUPERVISOR_ON_DEMAND;
    if (io->for_owner)
        *flag++ = SUPERVISOR_FOR_OWNER;
    if (io->held)
        *flag++ = SUPERVISOR_HELD;
    if (io->streams[STDIN_FILENO] == LAUNCH_PIPE)
        *flag = SUPERVISOR_PRIVATE_INPUT;
    int result = open_all(launch, spec, io, child_fds, err);
    /* In a session of its own, the caller's terminal neither signals it nor can be opened by it. */
    struct spawn spawn = {argv, .fds = child_fds, .fd_count = SUPERVISOR_FD_END, .detached = true};
    pid_t pid = result ?: spawn_start(&spawn);
    if (pid > 0)
        launch->pid = pid;
    else if (result == 0)
        result = error_system(err, pid, "cannot start %s", program);
    for (int i = 0; i < SUPERVISOR_FD_END; i++)
        close_fd(&child_fds[i]);
    if (result == 0)
        return launch;
    launch_free(launch);
    return NULL;
}

int launch_make_network(struct error *err)
{
    autofree char *program = program_find("sbxfs-sandbox", err);
    if (!program)
        return error_value(err->number);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(err, errno, "cannot make a network namespace");
    autoclose int link = ends[0];
    pid_t pid = spawn_start(&(struct spawn){
        (char *[]){program, SUPERVISOR_MAKE_NETWORK, NULL},
        SPAWN_FDS(SPAWN_NULL, SPAWN_NULL, SPAWN_NULL, ends[1]),
        .detached = true,
    });
    close(ends[1]);
    if (pid < 0)
        return error_system(err, pid, "cannot start %s", program);
    int result = -EPIPE;
    autoclose int namespace = -1;
    if (socket_receive(link, &result, sizeof result, &namespace) != sizeof result)
        result = -EPIPE;
    spawn_wait(pid, 0);
    if (namespace < 0)
        return error_system(err, result < 0 ? result : -EMFILE,
                            "cannot make the network namespace of a background command");
    return steal_fd(&namespace);
}

void launch_release(struct launch *launch)
{
    const struct control control = {CONTROL_START};
    /* Otherwise the supervisor would wait for ever. */
    if (send(launch->control, &control, sizeof control, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        shutdown(launch->control, SHUT_WR);
}

int launch_take_pipe(struct launch *launch, int stream)
{
    return steal_fd(&launch->pipes[stream]);
}

int launch_take_terminal(struct launch *launch)
{
    return steal_fd(&launch->terminal);
}

int launch_fd(const struct launch *launch)
{
    return launch->control;
}

pid_t launch_pid(const struct launch *launch)
{
    return launch->pid;
}

bool launch_next(struct launch *launch, struct launch_event *event)
{
    if (launch->ended)
        return false;
    /* A peer that closes with a message unread causes one reset, ahead of what it had sent. */
    ssize_t got;
    do
        got = recv(launch->control, event, sizeof *event, MSG_DONTWAIT);
    while (got < 0 && (errno == EINTR || errno == ECONNRESET));
    if (got < 0 && errno == EAGAIN)
        return false;
    if (got != sizeof *event)
        *event = (struct launch_event){.type = LAUNCH_ENDED,
                                       .outcome = LAUNCH_KILLED,
                                       .exit_code = EXIT_SIGNAL_BASE + SIGKILL,
                                       .signal = SIGKILL,
                                       .message = "the sandbox's supervisor was killed"};
    event->authority[sizeof event->authority - 1] = event->message[sizeof event->message - 1] =
        '\0';
    event->hint[sizeof event->hint - 1] = '\0';
    launch->ended = event->type == LAUNCH_ENDED;
    return true;
}

void launch_signal(struct launch *launch, int signal, bool group)
{
    struct control control = {group ? CONTROL_SIGNAL_GROUP : CONTROL_SIGNAL_COMMAND, signal};
    send(launch->control, &control, sizeof control, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* The process is not reaped before launch_free(), so its id is still its own. */
void launch_kill(struct launch *launch)
{
    kill(launch->pid, SIGTERM);
}

static void *reap(void *pid)
{
    TEMP_FAILURE_RETRY(waitpid((pid_t)(intptr_t)pid, NULL, 0));
    return NULL;
}

/* The supervisor ends only when the kernel has taken the namespaces apart. */
static void reap_later(pid_t pid)
{
    pthread_attr_t attributes;
    if (waitpid(pid, NULL, WNOHANG) != 0 || pthread_attr_init(&attributes) != 0)
        return;
    sigset_t all;
    sigfillset(&all);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    pthread_create(&thread, &attributes, reap, (void *)(intptr_t)pid);
    pthread_attr_destroy(&attributes);
}

void launch_free(struct launch *launch)
{
    if (!launch)
        return;
    close_fd(&launch->control);
    close_fd(&launch->terminal);
    for (int i = 0; i < 3; i++)
        close_fd(&launch->pipes[i]);
    if (launch->pid > 0)
        reap_later(launch->pid);
    free(launch);
}

void launch_abandon(struct launch *launch)
{
    if (launch)
        launch->pid = 0;
    launch_free(launch);
}
