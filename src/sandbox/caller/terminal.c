#include "sandbox/caller/terminal.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

enum {
    FOREGROUND_CHECK_MS = 200, /* `fg` sends no signal to a job that is running */
    DRAIN_READS = 256,         /* more than a terminal holds; kept children may never fall silent */
};

static dev_t terminal_device(int fd)
{
    unsigned device = 0;
    return isatty(fd) && ioctl(fd, TIOCGDEV, &device) == 0 ? device : 0;
}

static bool feeds_a_pipeline(void)
{
    struct stat st;
    return fstat(STDOUT_FILENO, &st) == 0 && (S_ISFIFO(st.st_mode) || S_ISSOCK(st.st_mode));
}

/* A standard stream may be open in one direction only. */
static int open_both_ways(int fd)
{
    autoclose int own = open("/dev/tty", O_RDWR | O_CLOEXEC);
    return own >= 0 && terminal_device(own) == terminal_device(fd) ? steal_fd(&own)
                                                                   : fcntl(fd, F_DUPFD_CLOEXEC, 3);
}

void terminal_open(struct terminal *terminal, struct launch_io *io)
{
    *terminal = (struct terminal){.outer = -1, .master = -1};
    dev_t first = 0;
    for (int fd = 0; fd < 3; fd++) {
        dev_t device = terminal_device(fd);
        if (device && !first && (terminal->outer = open_both_ways(fd)) >= 0)
            first = device;
        io->streams[fd] = device && device == first ? LAUNCH_TERMINAL : fd;
    }
    if (terminal->outer < 0)
        return;
    struct winsize size = {0};
    ioctl(terminal->outer, TIOCGWINSZ, &size);
    io->columns = size.ws_col;
    io->rows = size.ws_row;
    terminal->wanted = io->streams[STDIN_FILENO] == LAUNCH_TERMINAL && !feeds_a_pipeline() &&
                       terminal_is_foreground(terminal);
    io->terminal_on_demand = !terminal->wanted;
    /* Other modes than line editing belong to whoever has the keyboard: a shell, or a pager. */
    if (tcgetattr(terminal->outer, &terminal->saved) == 0 && terminal->saved.c_lflag & ICANON)
        io->modes = &terminal->saved;
}

/* A terminal that is not the controlling one has no background. */
bool terminal_is_foreground(const struct terminal *terminal)
{
    pid_t group = tcgetpgrp(terminal->outer);
    return terminal->outer >= 0 && (group < 0 || group == getpgrp());
}

void terminal_resize(const struct terminal *terminal)
{
    struct winsize size;
    if (ioctl(terminal->outer, TIOCGWINSZ, &size) == 0)
        ioctl(terminal->master, TIOCSWINSZ, &size);
}

static void take_keyboard(struct terminal *terminal)
{
    if (tcgetattr(terminal->outer, &terminal->saved) < 0)
        return;
    terminal->applied = terminal->saved;
    cfmakeraw(&terminal->applied);
    /* The rest of a pipeline still writes lines to it. */
    if (feeds_a_pipeline())
        terminal->applied.c_oflag = terminal->saved.c_oflag;
    terminal->raw = tcsetattr(terminal->outer, TCSADRAIN, &terminal->applied) == 0;
    terminal_resize(terminal);
}

int terminal_prepare_poll(struct terminal *terminal, struct pollfd *fds)
{
    bool waiting = terminal->master >= 0 && terminal->wanted && !terminal->raw;
    if (waiting && terminal_is_foreground(terminal))
        take_keyboard(terminal);
    bool listening = terminal->raw && terminal->typed_length == 0;
    fds[0] = (struct pollfd){terminal->outer, listening ? POLLIN : 0};
    fds[1] = (struct pollfd){terminal->master, POLLIN | (terminal->typed_length ? POLLOUT : 0)};
    return waiting && !terminal->raw ? FOREGROUND_CHECK_MS : -1;
}

/* For a terminal that will itself put a carriage return before each newline. */
static size_t drop_returns(char *text, size_t length)
{
    size_t kept = 0;
    for (size_t i = 0; i < length; i++)
        if (text[i] != '\r' || i + 1 == length || text[i + 1] != '\n')
            text[kept++] = text[i];
    return kept;
}

static bool show_output(struct terminal *terminal)
{
    char text[16384];
    ssize_t got = read(terminal->master, text, sizeof text);
    if (got < 0 && errno == EIO)
        close_fd(&terminal->master);
    if (got <= 0)
        return false;
    struct termios modes;
    size_t length = (size_t)got;
    output_tail_add(&terminal->shown, text, length);
    if (tcgetattr(terminal->outer, &modes) == 0 && modes.c_oflag & OPOST && modes.c_oflag & ONLCR)
        length = drop_returns(text, length);
    for (size_t done = 0; done < length;) {
        ssize_t sent = write(terminal->outer, text + done, length - done);
        if (sent > 0)
            done += (size_t)sent;
        else if (errno != EAGAIN || poll(&(struct pollfd){terminal->outer, POLLOUT}, 1, -1) < 0)
            break;
    }
    return true;
}

bool terminal_relay(struct terminal *terminal, const struct pollfd *fds)
{
    if (fds[0].revents & (POLLHUP | POLLERR)) {
        terminal_close(terminal);
        return false;
    }
    ssize_t count =
        fds[0].revents ? read(terminal->outer, terminal->typed, sizeof terminal->typed) : 0;
    if (count > 0)
        terminal->typed_length = (size_t)count;
    count = terminal->typed_length
                ? write(terminal->master, terminal->typed, terminal->typed_length)
                : 0;
    if (count > 0)
        memmove(terminal->typed, terminal->typed + count, terminal->typed_length -= (size_t)count);
    if (fds[1].revents & ~POLLOUT)
        show_output(terminal);
    return true;
}

void terminal_release(struct terminal *terminal)
{
    for (int i = 0; i < DRAIN_READS && terminal->master >= 0 && show_output(terminal); i++)
        continue;
    /* If the modes have changed meanwhile, another program has restored or taken them. */
    struct termios now;
    if (terminal->raw && terminal_is_foreground(terminal) &&
        tcgetattr(terminal->outer, &now) == 0 && now.c_lflag == terminal->applied.c_lflag)
        tcsetattr(terminal->outer, TCSADRAIN, &terminal->saved);
    terminal->raw = false;
}

void terminal_close(struct terminal *terminal)
{
    terminal_release(terminal);
    close_fd(&terminal->master);
    close_fd(&terminal->outer);
}
