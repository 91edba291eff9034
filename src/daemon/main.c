/* sbxfs-daemon WORKSPACE: serves the files of one workspace (see ipc/daemon_client.h). */
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/number.h"
#include "base/socket.h"
#include "daemon/admin/relay.h"
#include "daemon/admin/server.h"
#include "daemon/cache/notifier.h"
#include "daemon/cache/watch.h"
#include "daemon/kernel/pool.h"
#include "daemon/ops/control_dir.h"
#include "daemon/seccomp.h"

enum {
    LISTENER = 3,
    WORKSPACE_LOCK = 4, /* inherited, and only held */
    DESCRIPTORS = 4096,
};

/* Once there are threads, the kernel waits many milliseconds each time that it doubles the table.
 */
static void grow_descriptor_table(void)
{
    autoclose int highest UNUSED = fcntl(LISTENER, F_DUPFD_CLOEXEC, DESCRIPTORS - 1);
}

/* Returns a descriptor that SIGTERM makes readable. */
static int prepare_process(struct error *err)
{
    umask(0);
    file_raise_limit();
    grow_descriptor_table();
    /* Each thread's request buffer goes back to the system with it. */
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    /* A write past the caller's limit on file sizes must fail, not end every session. */
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    int result = identity_drop_privileges(err) ?: daemon_filter_install(err) ?: notifier_start(err);
    if (result < 0)
        return result;
    int fd = signalfd(-1, &stop, SFD_CLOEXEC);
    return fd < 0 ? error_system(err, errno, "cannot wait for signals") : fd;
}

/*
 * Closing a file of a stalled FUSE source waits, and not even SIGKILL ends that wait. Meanwhile the
 * process keeps its descriptors. So the mounts, sockets and lock, for which others wait, go first.
 *
 * Other threads still use these numbers. With a limit of 0 no number can be given out again, so
 * those threads get EBADF and never another file. ThreadSanitizer cannot know that, and would take
 * close() for a race; it does not watch close_range().
 */
static void release_shared_descriptors(void)
{
    autodir struct dir descriptors = dir_open(AT_FDCWD, "/proc/self/fd");
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) < 0)
        return;
    EACH_DIR_ENTRY (entry, &descriptors) {
        int fd = number_parse_int(entry->d_name);
        struct statx st;
        if (fd >= LISTENER && statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &st) == 0 &&
            (fd == WORKSPACE_LOCK || S_ISSOCK(st.stx_mode) || S_ISCHR(st.stx_mode)))
            close_range(fd, fd, 0);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2 || argv[1][0] != '/') {
        report("sbxfs-daemon is started by sbxfs itself");
        return 2;
    }
    session_init(argv[1]);
    struct error err;
    int stop = prepare_process(&err);
    if (stop < 0 || watch_start(&err) < 0 || relay_start(control_wake, &err) < 0 ||
        pool_start(&err) < 0) {
        report("%s", err.message);
        _exit(1);
    }
    struct pollfd waits[] = {{stop, POLLIN, 0}, {LISTENER, POLLIN, 0}};
    while (!waits[0].revents && !(waits[1].revents & POLLNVAL)) {
        if (poll(waits, ARRAY_SIZE(waits), -1) <= 0 || !(waits[1].revents & POLLIN))
            continue;
        int client = socket_accept(LISTENER, 0);
        if (client >= 0)
            server_accept(client);
        else if (client == -EMFILE || client == -ENFILE)
            thread_sleep_us(10000);
    }
    relay_flush();
    release_shared_descriptors();
    /* Threads may be in the middle of requests, so nothing is torn down under them. */
    _exit(waits[0].revents ? 0 : 1);
}
