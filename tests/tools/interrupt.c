/*
 * usage: interrupt N ACTION COMMAND...
 * Stops COMMAND just before its Nth system call that changes a name or a mode, and runs the shell
 * command ACTION, with the process in $PID. Exits like COMMAND, or with 99 if it ended before that.
 */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/cleanup.h"

static bool is_about_to_change(pid_t child)
{
    static const unsigned long long calls[] = {
        SYS_renameat2, SYS_linkat,    SYS_unlinkat, SYS_mkdirat,
        SYS_mknodat,   SYS_symlinkat, SYS_fchmodat,
#ifdef SYS_renameat
        SYS_renameat,
#endif
#ifdef SYS_rename
        SYS_rename,    SYS_unlink,    SYS_chmod,
#endif
    };
    struct __ptrace_syscall_info info;
    if (ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof info, &info) < 0 ||
        info.op != PTRACE_SYSCALL_INFO_ENTRY)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
        if (info.entry.nr == calls[i])
            return true;
    }
    return false;
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    pid_t child = fork();
    if (child == 0) {
        if (ptrace(PTRACE_TRACEME, 0, 0, 0) == 0)
            execvp(argv[3], argv + 3);
        _exit(127);
    }
    char pid[16];
    snprintf(pid, sizeof pid, "%d", child);
    setenv("PID", pid, 1);
    int status;
    waitpid(child, &status, 0);
    ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC);
    for (long left = strtol(argv[1], NULL, 10); left > 0;) {
        int signal = WSTOPSIG(status) == SIGCHLD ? SIGCHLD : 0;
        ptrace(PTRACE_SYSCALL, child, 0, signal);
        if (waitpid(child, &status, 0) < 0 || !WIFSTOPPED(status))
            return 99;
        left -= is_about_to_change(child);
    }
    if (system(argv[2]) != 0)
        fprintf(stderr, "interrupt: the action failed\n");
    do
        ptrace(PTRACE_DETACH, child, 0, 0);
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status));
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
