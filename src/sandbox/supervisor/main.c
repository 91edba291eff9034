/*
 * sbxfs-sandbox: builds one sandbox and watches over it from outside, until its last process is
 * gone. Every signal is blocked from the start.
 */
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/socket.h"
#include "base/userns.h"
#include "ipc/layout.h"
#include "sandbox/supervisor/bubblewrap.h"
#include "sandbox/supervisor/ending.h"
#include "sandbox/supervisor/network.h"
#include "sandbox/supervisor/privilege.h"
#include "sandbox/supervisor/save_dirs.h"
#include "sandbox/supervisor/streams.h"
#include "sandbox/supervisor/via.h"
#include "sandbox/symptom.h"
#include "sandbox/tmpdir.h"

enum {
    GRACE_MS = 1000, /* between a timeout's SIGTERM and its SIGKILL */
};

static struct {
    struct sandbox box;
    struct bubblewrap bwrap;
    int control, daemon, signals, tmp_lock;
    int init; /* a pidfd, once it has reported */
    struct sandbox_network network;
    int64_t deadline;
    bool ready; /* the sandbox stands */
    bool over;  /* whatever is left of the sandbox is to be killed */
    bool empty; /* only sbxfs-init is left */
    struct command_ending ending;
} self = {.bwrap = {.init = -1, .messages = -1},
          .network = SANDBOX_NETWORK_INIT,
          .control = SUPERVISOR_CONTROL,
          .daemon = -1,
          .signals = -1,
          .tmp_lock = -1,
          .init = -1};

/* A caller that does not listen must not hold up the timeout. */
static void tell_caller(const struct launch_event *event)
{
    send(self.control, event, sizeof *event, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void tell_init(const struct control *control)
{
    send(self.bwrap.init, control, sizeof *control, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void fail(const char *message)
{
    ending_decide(&self.ending, LAUNCH_FAILED, EXIT_LAUNCH_FAILED, message);
    self.over = true;
}

static void kill_sandbox(void)
{
    ending_decide(&self.ending, LAUNCH_KILLED, EXIT_SIGNAL_BASE + SIGKILL, "");
    self.over = true;
}

static void on_ready(pid_t init, int namespace)
{
    struct error err;
    self.ready = true;
    self.init = (int)syscall(SYS_pidfd_open, init, 0);
    bool is_served = network_is_served(&self.box);
    if ((is_served && network_start(&self.network, &self.box, namespace, &err) < 0) ||
        streams_start(&err) < 0)
        fail(err.message);
    else if (is_served)
        tell_init(&(struct control){CONTROL_START});
    if (geteuid() == 0 && self.bwrap.pid)
        privilege_release_mounts(self.bwrap.pid);
}

static void on_command_ended(int status, bool children_remain)
{
    if (WIFSIGNALED(status))
        ending_decide(&self.ending, LAUNCH_SIGNALED, EXIT_SIGNAL_BASE + WTERMSIG(status), "");
    else
        ending_decide(&self.ending, LAUNCH_EXITED, WEXITSTATUS(status), "");
    self.empty = !children_remain;
    if (!children_remain || !self.box.spec.keep_children ||
        self.ending.event.outcome > LAUNCH_SIGNALED) {
        self.over = true;
    } else if (self.control >= 0) {
        ending_note_limits(&self.ending, self.bwrap.cgroup);
        ending_report_early(&self.ending, steal_fd(&self.control));
    }
}

static void on_report(const struct init_report *report, pid_t sender, int fd)
{
    struct error err;
    if (report->type == INIT_READY && !self.ready) {
        on_ready(sender, fd);
    } else if (report->type == INIT_FAILED) {
        error_system(&err, report->value, "cannot %s", report->text);
        fail(err.message);
    } else if (report->type == INIT_NO_CWD) {
        error_system(&err, report->value, "cannot enter the working directory %s",
                     self.box.spec.cwd ?: self.box.home);
        if (ending_decide(&self.ending, LAUNCH_FAILED, EXIT_LAUNCH_FAILED, err.message))
            self.ending.event.bad_cwd = true;
        self.over = true;
    } else if (report->type == INIT_NO_EXEC) {
        int code = sandbox_explain_exec(&self.box, report, err.message, sizeof err.message);
        ending_decide(&self.ending, LAUNCH_NOT_STARTED, code, err.message);
    } else if (report->type == INIT_NO_ROUTE) {
        self.ending.symptoms |= 1U << SYMPTOM_NO_ROUTE;
    } else if (report->type == INIT_STARTED && self.box.spec.reports_start) {
        tell_caller(&(struct launch_event){.type = LAUNCH_STARTED});
    } else if (report->type == INIT_STOPPED) {
        tell_caller(&(struct launch_event){.type = LAUNCH_STOPPED, .signal = report->value});
    } else if (report->type == INIT_WANTS_TERMINAL) {
        tell_caller(&(struct launch_event){.type = LAUNCH_WANTS_TERMINAL});
    } else if (report->type == INIT_ENDED || report->type == INIT_ENDED_FIRST) {
        on_command_ended(report->value, report->type == INIT_ENDED_FIRST);
    }
}

/* Returns whether there was a report. */
static bool read_from_init(void)
{
    struct init_report report;
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(int))];
    } extra;
    struct msghdr message = {.msg_iov = &(struct iovec){&report, sizeof report},
                             .msg_iovlen = 1,
                             .msg_control = &extra,
                             .msg_controllen = CMSG_SPACE(sizeof(struct ucred)) +
                                               (self.ready ? 0 : CMSG_LEN(sizeof(int)))};
    ssize_t got = recvmsg(self.bwrap.init, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (got < 0 && (errno == EAGAIN || errno == ECONNRESET))
        return errno == ECONNRESET;
    if (got != sizeof report) {
        close_fd(&self.bwrap.init);
        return false;
    }
    struct ucred sender = {0};
    autoclose int fd = -1;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part))
        if (part->cmsg_type == SCM_CREDENTIALS)
            memcpy(&sender, CMSG_DATA(part), sizeof sender);
        else if (part->cmsg_type == SCM_RIGHTS)
            memcpy(&fd, CMSG_DATA(part), sizeof fd);
    report.text[sizeof report.text - 1] = '\0';
    on_report(&report, sender.pid, fd);
    return true;
}

static void on_bubblewrap_ended(void)
{
    self.bwrap.pid = 0;
    while (read_from_init())
        continue;
    if (self.ready) {
        ending_decide(&self.ending, LAUNCH_SIGNALED, EXIT_SIGNAL_BASE + SIGKILL, "");
        self.over = true;
        return;
    }
    char said[1024] = "";
    ssize_t length = read(self.bwrap.messages, said, sizeof said - 1);
    if (length > 0 && said[length - 1] == '\n')
        said[length - 1] = '\0';
    struct error err;
    error_set(&err, EIO, "cannot build the sandbox: %s (see sbxfs doctor)",
              *said ? said : "bubblewrap ended without a word");
    fail(err.message);
}

static void read_signal(void)
{
    struct signalfd_siginfo info;
    if (read(self.signals, &info, sizeof info) > 0 && info.ssi_signo != SIGCHLD)
        kill_sandbox();
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;) {
        if (pid == self.bwrap.pid)
            on_bubblewrap_ended();
        const char *loss = network_child_ended(&self.network, pid) ?: via_child_ended(pid);
        if (loss)
            fail(loss);
    }
}

static void read_from_caller(void)
{
    struct control control;
    if (recv(self.control, &control, sizeof control, 0) == sizeof control) {
        tell_init(&control);
        return;
    }
    close_fd(&self.control);
    if (!self.box.spec.keep_children)
        kill_sandbox();
}

static void on_deadline(void)
{
    if (!ending_decide(&self.ending, LAUNCH_TIMED_OUT, EXIT_TIMEOUT, ""))
        self.over = true;
    tell_init(&(struct control){CONTROL_SIGNAL_ALL, SIGTERM});
    tell_init(&(struct control){CONTROL_SIGNAL_ALL, SIGCONT});
    self.deadline += GRACE_MS;
}

static void watch(void)
{
    while (!self.over) {
        struct pollfd fds[] = {{self.bwrap.init, POLLIN},
                               {self.signals, POLLIN},
                               {self.control, POLLIN},
                               {self.daemon, POLLIN}};
        int64_t left = self.deadline - clock_monotonic_ms();
        if (self.deadline && left <= 0)
            on_deadline();
        else if (poll(fds, ARRAY_SIZE(fds),
                      !self.deadline   ? -1
                      : left > INT_MAX ? INT_MAX
                                       : left) < 0)
            continue;
        if (fds[3].revents)
            fail("the workspace's daemon has ended, so the sandbox was killed");
        if (fds[0].revents)
            read_from_init();
        if (fds[1].revents)
            read_signal();
        if (fds[2].revents && self.control >= 0)
            read_from_caller();
    }
}

static int start(struct error *err)
{
    struct launch_spec *spec = &self.box.spec;
    autobuffer struct buffer text = {0};
    autoclose int source = SUPERVISOR_SPEC;
    if (file_read_all(source, SIZE_MAX / 2, &text) < 0)
        return error_system(err, errno, "cannot read what to run");
    if (launch_spec_decode(spec, &(struct wire){text.data, text.length}, err) < 0)
        return -EPROTO;
    if (!spec->argv.count)
        return error_set(err, EINVAL, "there is no command to run");

    sigset_t heard;
    sigemptyset(&heard);
    sigaddset(&heard, SIGCHLD);
    sigaddset(&heard, SIGTERM);
    if ((self.signals = signalfd(-1, &heard, SFD_CLOEXEC)) < 0 || chdir("/") < 0 ||
        prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return error_system(err, errno, "cannot prepare the sandbox");
    if (spec->workspace && (self.tmp_lock = tmpdir_hold(spec->tmp, err)) < 0)
        return self.tmp_lock;
    if (spec->workspace &&
        (self.daemon = socket_connect(spec->workspace, LAYOUT_DAEMON_SOCKET)) < 0)
        return error_system(err, self.daemon, "cannot reach the workspace's daemon");
    return sandbox_use_presets(&self.box, err) ?: sandbox_find_sockets(&self.box, err) ?: network_prepare(&self.network, &self.box, err) ?: bubblewrap_start(&self.box, &self.bwrap, err);
}

/* The kernel lets a namespace's process 1 be reaped only when all the others are gone. */
static void reap_all(void)
{
    while (wait(NULL) > 0)
        continue;
}

static void finish(void)
{
    if (self.init >= 0)
        syscall(SYS_pidfd_send_signal, self.init, SIGKILL, NULL, 0);
    close_fd(&self.bwrap.init);
    if (self.bwrap.pid)
        kill(-self.bwrap.pid, SIGKILL);
    network_stop(&self.network);
    via_stop();
    /* If only the launcher's own processes are left, the caller need not wait for them. */
    if (!self.empty || self.bwrap.cgroup)
        reap_all();
    save_dirs_finish(&self.box);
    /* The others are the policy's, which the next run would only have to make again. */
    mount_points_close(steal_pointer(&self.box.home_points), self.box.spec.extras.count > 0);
    autoclose int innermost = -1;
    if (self.tmp_lock >= 0) {
        /*
         * Freeing a directory's block may wait for the disk. While the innermost is open, the three
         * that every run has lose only their names, and the wait comes after the report.
         */
        innermost = file_open_beneath(self.tmp_lock, TMPDIR_FILES "/" RUNTIME_DIR, O_PATH, 0, 0);
        if (!self.box.spec.keep_tmp)
            tmpdir_remove(self.box.spec.tmp);
        close_fd(&self.tmp_lock);
        tmpdir_sweep(self.box.spec.workspace);
    }
    ending_note_limits(&self.ending, self.bwrap.cgroup);
    cgroup_remove(self.bwrap.cgroup);
    ending_report(&self.ending, self.control);
    reap_all();
}

int main(int argc, char **argv)
{
    int type;
    if (getsockopt(SUPERVISOR_CONTROL, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) < 0) {
        report("sbxfs-sandbox is started by sbxfs, not by hand");
        return EXIT_LAUNCH_FAILED;
    }
    if (argc == 2 && strcmp(argv[1], SUPERVISOR_MAKE_NETWORK) == 0)
        _exit(network_send_new(SUPERVISOR_CONTROL) < 0 ? EXIT_LAUNCH_FAILED : 0);
    for (int i = 1; i < argc; i++) {
        self.box.terminal_on_demand |= strcmp(argv[i], SUPERVISOR_ON_DEMAND) == 0;
        self.box.for_owner |= strcmp(argv[i], SUPERVISOR_FOR_OWNER) == 0;
        self.box.held |= strcmp(argv[i], SUPERVISOR_HELD) == 0;
        self.box.private_input |= strcmp(argv[i], SUPERVISOR_PRIVATE_INPUT) == 0;
    }
    struct error err;
    if (close_range(SUPERVISOR_FD_END, ~0U, 0) < 0 ||
        close_range(SUPERVISOR_CONTROL, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        fail("cannot close inherited descriptors: sandboxes need Linux 5.14 or later");
    else if (geteuid() != 0 && userns_drop_capabilities() < 0) /* it is still inheritable */
        fail("cannot drop the capabilities");
    else if (start(&err) < 0)
        fail(err.message);
    else if (self.box.spec
                 .timeout_ms) /* the time that the caller has held it back is not the command's */
        self.deadline = clock_monotonic_ms() + (int64_t)self.box.spec.timeout_ms;
    self.ending.event.git = self.box.git_notes;
    watch();
    finish();
    /* Threads may still be waiting on a stream. */
    _exit(0);
}
