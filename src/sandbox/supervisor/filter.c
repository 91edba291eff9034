/*
 * The seccomp filter. It closes what namespaces and a lack of capabilities leave open, and some
 * large parts of the kernel that ordinary work has no need of.
 */
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "sandbox/supervisor/sandbox.h"

struct syscall_rule {
    int call;
    int error;
    /* Unless `mask` is 0, the rule holds only if (argument & mask) == value. */
    unsigned argument;
    uint32_t mask, value;
};

#ifdef __s390__
#define CLONE_FLAGS_ARGUMENT 1
#else
#define CLONE_FLAGS_ARGUMENT 0
#endif

static const struct syscall_rule rules[] = {
    /* A new user namespace would give capabilities back. clone3 hides its flags from a filter. */
    {SCMP_SYS(clone), EPERM, CLONE_FLAGS_ARGUMENT, CLONE_NEWUSER, CLONE_NEWUSER},
    {SCMP_SYS(unshare), EPERM, 0, CLONE_NEWUSER, CLONE_NEWUSER},
    {SCMP_SYS(clone3), ENOSYS},
    {SCMP_SYS(setns), EPERM},
    /* Typing into a terminal. The kernel reads only 32 bits of the request. */
    {SCMP_SYS(ioctl), EPERM, 1, UINT32_MAX, TIOCSTI},
    {SCMP_SYS(ioctl), EPERM, 1, UINT32_MAX, TIOCLINUX},
    /* These reach past the namespaces. */
    {SCMP_SYS(socket), EAFNOSUPPORT, 0, UINT32_MAX, AF_VSOCK},
    {SCMP_SYS(keyctl), ENOSYS},
    {SCMP_SYS(add_key), ENOSYS},
    {SCMP_SYS(request_key), ENOSYS},
    {SCMP_SYS(syslog), EPERM},
    /* io_uring could also do the work of the calls above. */
    {SCMP_SYS(io_uring_setup), ENOSYS},
    {SCMP_SYS(bpf), EPERM},
    {SCMP_SYS(perf_event_open), EPERM},
    {SCMP_SYS(userfaultfd), EPERM},
};

/* A call of an architecture that the filter does not know kills the process. */
static int add_second_architecture(scmp_filter_ctx filter)
{
    uint32_t native = seccomp_arch_native();
    if (native != SCMP_ARCH_X86_64 && native != SCMP_ARCH_AARCH64)
        return 0;
    return seccomp_arch_add(filter, native == SCMP_ARCH_X86_64 ? SCMP_ARCH_X86 : SCMP_ARCH_ARM);
}

int sandbox_write_filter(int fd, struct error *err)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int result = filter ? seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1) : -ENOMEM;
    result = result ?: add_second_architecture(filter);
    for (size_t i = 0; i < ARRAY_SIZE(rules) && result == 0; i++) {
        const struct syscall_rule *rule = &rules[i];
        struct scmp_arg_cmp test = {rule->argument, SCMP_CMP_MASKED_EQ, rule->mask, rule->value};
        result = seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(rule->error), rule->call,
                                        rule->mask != 0, &test);
    }
    result = result ?: seccomp_export_bpf(filter, fd);
    if (filter)
        seccomp_release(filter);
    return result < 0 ? error_system(err, result, "cannot make the seccomp filter") : 0;
}
