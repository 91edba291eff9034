/*
 * Prints how each call that a sandbox filters fails. The arguments are invalid, so without the
 * filter a call does nothing either, but fails in another way.
 */
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static const struct {
    const char *name;
    long number, first, second;
} calls[] = {
    {"clone", SYS_clone, CLONE_NEWUSER | CLONE_FS},
    {"unshare", SYS_unshare, CLONE_NEWUSER | CLONE_VFORK},
    {"clone3", SYS_clone3},
    {"setns", SYS_setns, -1},
    {"TIOCSTI", SYS_ioctl, -1, TIOCSTI},
    {"TIOCSTI-high", SYS_ioctl, -1, (long)(TIOCSTI | 1ULL << 32)},
    {"TIOCLINUX", SYS_ioctl, -1, TIOCLINUX},
    {"TCGETS", SYS_ioctl, -1, TCGETS},
    {"vsock", SYS_socket, AF_VSOCK, -1},
    {"keyctl", SYS_keyctl, -1},
    {"add_key", SYS_add_key},
    {"io_uring_setup", SYS_io_uring_setup},
    {"bpf", SYS_bpf, -1},
    {"perf_event_open", SYS_perf_event_open},
};

int main(void)
{
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        long result = syscall(calls[i].number, calls[i].first, calls[i].second, 0L, 0L, 0L);
        printf("%s:%s\n", calls[i].name, result < 0 ? strerrorname_np(errno) : "done");
    }
    return 0;
}
