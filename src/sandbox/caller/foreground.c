#include "sandbox/caller/foreground.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#include "sandbox/caller/terminal.h"

/* What a terminal or a shell sends to a whole job goes to the command's whole group. */
static const struct forwarded {
    int signal;
    bool to_group;
} forwarded[] = {
    {SIGHUP, true},   {SIGINT, true},   {SIGQUIT, true},  {SIGTSTP, true},  {SIGCONT, true},
    {SIGWINCH, true}, {SIGTERM, false}, {SIGUSR1, false}, {SIGUSR2, false}, {SIGALRM, false},
};

struct foreground {
    struct launch *launch;
    struct client_run *run;
    struct terminal terminal;
    int signals;
    bool stop_requested;
};

/* One that the caller ignores, as under nohup, stays ignored. */
static void choose_signals(sigset_t *set)
{
    sigemptyset(set);
    for (size_t i = 0; i < ARRAY_SIZE(forwarded); i++) {
        struct sigaction action;
        if (sigaction(forwarded[i].signal, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(set, forwarded[i].signal);
    }
}

static void forward_signals(struct foreground *self)
{
    struct signalfd_siginfo info;
    while (read(self->signals, &info, sizeof info) == sizeof info) {
        int signal = (int)info.ssi_signo;
        self->stop_requested |= signal == SIGTSTP;
        if (signal == SIGWINCH || signal == SIGCONT)
            terminal_resize(&self->terminal);
        /* After a SIGSTOP, which cannot be seen coming, the shell has put its own modes back. */
        if (signal == SIGCONT)
            terminal_release(&self->terminal);
        /* The private terminal tells its foreground of a new size by itself. */
        if (signal == SIGWINCH && self->terminal.wanted)
            continue;
        for (size_t i = 0; i < ARRAY_SIZE(forwarded); i++)
            if (forwarded[i].signal == signal)
                launch_signal(self->launch, signal, forwarded[i].to_group);
    }
}

/*
 * Stops as the command has, so that the caller's shell sees it. With the keyboard raw, Ctrl-Z has
 * not reached the rest of this job, so that is stopped too. A command that stops itself, with no
 * terminal and unasked, stops nothing outside its sandbox.
 */
static void follow_stop(struct foreground *self)
{
    bool from_keyboard = self->terminal.raw;
    if (!from_keyboard && !self->stop_requested)
        return;
    self->stop_requested = false;
    terminal_release(&self->terminal);
    sigset_t stop, before;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, &before);
    kill(from_keyboard ? 0 : getpid(), SIGTSTP);
    sigprocmask(SIG_SETMASK, &before, NULL);
    /* Without a shell that controls jobs the kernel drops the signal, and no SIGCONT will come. */
    sigset_t pending;
    if (sigpending(&pending) < 0 || !sigismember(&pending, SIGCONT))
        raise(SIGCONT);
}

static void record(void *run, const struct sandbox_denial *denial)
{
    client_run_record(run, denial);
}

static void on_event(struct foreground *self, const struct launch_event *event)
{
    if (event->type == LAUNCH_CONNECTED) {
        client_run_record(self->run, &(struct sandbox_denial){"connect", event->authority});
    } else if (event->type == LAUNCH_REFUSED) {
        client_run_record(self->run, &(struct sandbox_denial){"connect", event->authority,
                                                              event->message, event->hint});
    } else if (event->type == LAUNCH_REQUESTED) {
        client_run_record_request(self->run, event->message, event->hint);
    } else if (event->type == LAUNCH_STOPPED) {
        follow_stop(self);
    } else if (event->type == LAUNCH_WANTS_TERMINAL && self->terminal.outer >= 0) {
        self->terminal.wanted = true;
        if (!terminal_is_foreground(&self->terminal))
            kill(0, SIGTTIN);
    }
}

static void wait_for_end(struct foreground *self, struct launch_event *event)
{
    for (;;) {
        struct pollfd fds[4] = {{launch_fd(self->launch), POLLIN}, {self->signals, POLLIN}};
        int timeout = terminal_prepare_poll(&self->terminal, fds + 2);
        if (poll(fds, ARRAY_SIZE(fds), timeout) <= 0)
            continue;
        if (!terminal_relay(&self->terminal, fds + 2))
            launch_signal(self->launch, SIGHUP, true);
        if (fds[1].revents)
            forward_signals(self);
        if (!fds[0].revents || !launch_next(self->launch, event))
            continue;
        if (event->type == LAUNCH_ENDED)
            return;
        on_event(self, event);
    }
}

int foreground_run(const struct launch_spec *spec, struct client_run *run,
                   void (*meanwhile)(const struct plan *plan, const struct launch_spec *spec),
                   struct launch_event *ending, struct error *err)
{
    if (client_run_share_credentials(run, &spec->credentials, err) < 0)
        return -EIO;
    sigset_t chosen, before;
    choose_signals(&chosen);
    autoclose int signals = signalfd(-1, &chosen, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals < 0)
        return error_system(err, errno, "cannot receive signals");
    struct foreground self = {.run = run, .signals = signals};
    struct launch_io io = {.for_owner = true, .held = true};
    terminal_open(&self.terminal, &io);
    /* Until the release, a signal acts on this process, whose end keeps the command from starting.
     */
    if ((self.launch = launch_start(spec, &io, err)) && meanwhile)
        meanwhile(client_run_plan(run), spec);
    sigprocmask(SIG_BLOCK, &chosen, &before);
    if (self.launch) {
        self.terminal.master = launch_take_terminal(self.launch);
        terminal_resize(&self.terminal);
        launch_release(self.launch);
        autoclose int pidfd = (int)syscall(SYS_pidfd_open, launch_pid(self.launch), 0);
        client_run_started(run, pidfd);
        wait_for_end(&self, ending);
        forward_signals(&self);
    }
    int result = self.launch ? 0 : error_value(err->number);
    terminal_close(&self.terminal);
    if (self.launch && launch_command_failed(ending))
        symptoms_explain(ending->symptoms | symptoms_in_output(&self.terminal.shown),
                         client_run_plan(run), record, run);
    launch_abandon(self.launch);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return result;
}
