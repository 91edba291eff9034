/*
 * usage: daemon-calls [--filtered]
 * Makes system calls, with or without the daemon's seccomp filter, and prints how each one ends:
 * in the first thread, in a thread that is older than the filter, and in a child. Those that could
 * change anything have invalid arguments, so without the filter they fail too, but in another way.
 */
#include <linux/fs.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "daemon/seccomp.h"

static pthread_barrier_t filtered;

static void make_calls(const char *who)
{
    const struct {
        const char *name;
        long number, first, second;
    } calls[] = {
        {"execve", SYS_execve},
        {"execveat", SYS_execveat, -1},
        {"ptrace", SYS_ptrace, -1},
        {"process_vm_writev", SYS_process_vm_writev},
        {"mount", SYS_mount},
        {"umount2", SYS_umount2},
        {"fsopen", SYS_fsopen},
        {"setns", SYS_setns, -1},
        {"bpf", SYS_bpf, -1},
        {"io_uring_setup", SYS_io_uring_setup},
        {"open_by_handle_at", SYS_open_by_handle_at, -1},
        {"clone3", SYS_clone3},
        {"socket-ipv4", SYS_socket, AF_INET, SOCK_STREAM},
        {"socket-netlink", SYS_socket, AF_NETLINK, SOCK_RAW},
        {"socket-unix", SYS_socket, AF_UNIX, SOCK_STREAM},
        {"ioctl-freeze", SYS_ioctl, -1, (long)FIFREEZE},
        {"ioctl-reflink", SYS_ioctl, -1, FICLONE},
        {"clone-namespace", SYS_clone, CLONE_NEWNS | CLONE_FS},
        {"clone-thread", SYS_clone, CLONE_THREAD},
        {"unshare-mounts", SYS_unshare, CLONE_NEWNS | CLONE_VFORK},
        {"prctl-memory", SYS_prctl, PR_SET_MM, -1},
        {"prctl-name", SYS_prctl, PR_SET_NAME},
        {"signal-other", SYS_tgkill, -1, -1},
        {"pin-other", SYS_sched_setaffinity, -1},
        {"pin-self", SYS_sched_setaffinity, 0},
        {"policy-other", SYS_sched_setscheduler, -1},
        {"policy-self", SYS_sched_setscheduler, 0},
        {"close", SYS_close, -1},
    };
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
        long result = syscall(calls[i].number, calls[i].first, calls[i].second, 0L, 0L, 0L, 0L);
        printf("%s %s %s\n", who, calls[i].name, result < 0 ? strerrorname_np(errno) : "done");
    }
    fflush(stdout);
}

static void *run_thread(void *unused)
{
    pthread_barrier_wait(&filtered);
    make_calls("thread");
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (pthread_barrier_init(&filtered, NULL, 2) != 0 ||
        pthread_create(&thread, NULL, run_thread, NULL) != 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return 1;
    struct error err;
    if (argc > 1 && strcmp(argv[1], "--filtered") == 0 && daemon_filter_install(&err) < 0) {
        report("%s", err.message);
        return 1;
    }
    pthread_barrier_wait(&filtered);
    pthread_join(thread, NULL);
    make_calls("first");
    pid_t child = fork();
    if (child == 0)
        make_calls("child");
    /* LeakSanitizer's check at exit needs ptrace. */
    _exit(child < 0 || (child > 0 && waitpid(child, NULL, 0) != child));
}
