/* usage: refuse-calls errno|kill NAME,... COMMAND...   Runs it under a filter, as a runtime would.
 */
#include <errno.h>
#include <seccomp.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc < 4)
        return 125;
    uint32_t action = strcmp(argv[1], "kill") == 0 ? SCMP_ACT_KILL_PROCESS : SCMP_ACT_ERRNO(EPERM);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    for (char *name; (name = strsep(&argv[2], ","));)
        if (seccomp_rule_add(filter, action, seccomp_syscall_resolve_name(name), 0) < 0)
            return 125;
    if (seccomp_load(filter) < 0)
        return 125;
    execvp(argv[3], argv + 3);
    return 127;
}
