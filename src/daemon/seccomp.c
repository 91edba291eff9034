/*
 * A refused call fails with ENOSYS, so that a C library that tries a newer call falls back on an
 * older one. That is also how clone3, whose flags a filter cannot see, becomes clone.
 *
 * The program is assembled here because libseccomp's would add more than a millisecond to each cold
 * start. Only its header is used, for SCMP_SYS(): that is negative where a call does not exist.
 */
#include "daemon/seccomp.h"

#include <link.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "daemon/kernel/protocol.h"

#define S SCMP_SYS

/*
 * The kernel remembers which calls are allowed whatever their arguments, and does not run the
 * filter for them. So every call that is made for each request belongs in this table.
 */
/* clang-format off */
static const int allowed[] = {
    /* Descriptors and their data. */
    S(read), S(readv), S(pread64), S(write), S(writev), S(pwrite64), S(pwritev), S(pwritev2),
    S(lseek), S(_llseek), S(splice), S(sendfile), S(sendfile64), S(copy_file_range), S(fallocate),
    S(ftruncate), S(ftruncate64), S(fsync), S(fdatasync), S(fadvise64), S(fadvise64_64),
    S(arm_fadvise64_64), S(fcntl), S(fcntl64), S(flock), S(dup), S(dup2), S(dup3), S(pipe2),
    S(close), S(close_range), S(sync_file_range), S(sync_file_range2), S(arm_sync_file_range),
    S(syncfs),
    /* Names. */
    S(open), S(openat), S(openat2), S(getdents64), S(getcwd), S(readlink), S(readlinkat), S(mkdir),
    S(mkdirat), S(mknodat), S(symlink), S(symlinkat), S(link), S(linkat), S(rename), S(renameat),
    S(renameat2), S(unlink), S(unlinkat), S(rmdir),
    /* Attributes. */
    S(statx), S(stat), S(stat64), S(lstat), S(lstat64), S(fstat), S(fstat64), S(newfstatat),
    S(fstatat64), S(statfs), S(statfs64), S(fstatfs), S(fstatfs64), S(access), S(faccessat),
    S(faccessat2), S(chmod), S(fchmod), S(fchmodat), FCHMODAT2, S(fchown), S(fchown32),
    S(lchown), S(lchown32), S(fchownat), S(utimensat), S(utimensat_time64), S(getxattr),
    S(lgetxattr), S(fgetxattr), S(listxattr), S(llistxattr), S(flistxattr), S(setxattr),
    S(lsetxattr), S(fsetxattr), S(removexattr), S(lremovexattr), S(fremovexattr),
    /* Waiting and time. */
    S(futex), S(futex_time64), S(poll), S(ppoll), S(ppoll_time64), S(epoll_create1), S(epoll_ctl),
    S(epoll_wait), S(epoll_pwait), S(eventfd2), S(signalfd4), S(inotify_init1),
    S(inotify_add_watch), S(inotify_rm_watch), S(nanosleep), S(clock_nanosleep),
    S(clock_nanosleep_time64), S(clock_gettime), S(clock_gettime64), S(gettimeofday), S(time),
    S(restart_syscall),
    /* Unix sockets. Where socketcall is used (i386, s390), it hides a new socket's family. */
    S(accept4), S(recv), S(recvfrom), S(recvmsg), S(send), S(sendto), S(sendmsg), S(getsockopt),
    S(setsockopt), S(shutdown), S(socketcall),
    S(connect), S(getsockname),
    /* For the C library. */
    S(getrandom), S(uname),
    /* Acting as a profile's user. */
    S(getuid), S(getuid32), S(geteuid), S(geteuid32), S(getgid), S(getgid32), S(getegid),
    S(getegid32), S(setfsuid), S(setfsuid32), S(setfsgid), S(setfsgid32), S(setgroups),
    S(setgroups32),
    /* Memory, threads and children. */
    S(brk), S(mmap), S(mmap2), S(mremap), S(mprotect), S(madvise), S(munmap), S(rseq),
    S(set_robust_list), S(sched_getaffinity), S(sched_yield), S(sysinfo), S(getpid), S(gettid),
    S(setsid), S(wait4), S(exit), S(exit_group), S(rt_sigaction), S(rt_sigprocmask),
    S(rt_sigreturn), S(sigreturn), S(sigaltstack), S(getrlimit), S(ugetrlimit),
#ifdef SANITIZED
    /* A sanitizer starts llvm-symbolizer to name the functions in a report. */
    S(pipe), S(fork), S(execve), S(arch_prctl), S(set_tid_address),
#endif
};
/* clang-format on */

/* Allows `call` if (argument & ~ignored) == value. Only the argument's low 32 bits count. */
struct argument_rule {
    int call;
    unsigned argument;
    uint32_t value, ignored;
};

#ifdef __s390__
#define CLONE_FLAGS_ARGUMENT 1
#else
#define CLONE_FLAGS_ARGUMENT 0
#endif
#define NEW_NAMESPACES                                                                             \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID |  \
     CLONE_NEWNET)

static const struct argument_rule restricted[] = {
    /* With CAP_SYS_ADMIN, other requests could freeze a file system or reconfigure a device. */
    {S(ioctl), 1, KERNEL_BACKING_OPEN},
    {S(ioctl), 1, KERNEL_BACKING_CLOSE},
    {S(ioctl), 1, FUSE_DEV_IOC_CLONE},
    {S(ioctl), 1, FIONREAD},
    {S(ioctl), 1, FICLONE},
    {S(ioctl), 1, FS_IOC_GETFLAGS},
    {S(socket), 0, AF_UNIX},
    {S(socketpair), 0, AF_UNIX},
    {S(clone), CLONE_FLAGS_ARGUMENT, 0, ~NEW_NAMESPACES},
    {S(prctl), 0, PR_SET_NAME},
    {S(prlimit64), 0, 0}, /* of this process */
    /* Of the calling thread. */
    {S(sched_getscheduler), 0, 0},
    {S(sched_setscheduler), 0, 0},
    {S(sched_setaffinity), 0, 0},
    /* For owner_reopen(). */
    {S(unshare), 0, CLONE_NEWUSER},
    {S(prctl), 0, PR_SET_DUMPABLE},
};

#define IS_LITTLE_ENDIAN (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
#define LOAD_CALL LOAD(offsetof(struct seccomp_data, nr))
#define AND(mask) BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask)
#define SKIP(value, if_equal, if_not) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, if_equal, if_not)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS)
#define EMIT(program, ...) ((program)->filter[(program)->len++] = (struct sock_filter)__VA_ARGS__)

/* The kernel names an architecture by its ELF machine, word size and byte order. */
static uint32_t native_architecture(void)
{
    extern const ElfW(Ehdr) own_header __asm__("__ehdr_start"); /* from the linker */
    return own_header.e_machine | (sizeof(long) == 8 ? __AUDIT_ARCH_64BIT : 0) |
           (IS_LITTLE_ENDIAN ? __AUDIT_ARCH_LE : 0);
}

/*
 * To find what it may remember, the kernel interprets the program for every call number. So the
 * calls are sorted into buckets by their low bits, and one run passes through only one bucket.
 */
enum {
    BUCKETS = 16,
    RULE_LENGTH = 6,
    PROGRAM_MAX =
        6 + 4 * BUCKETS + ARRAY_SIZE(allowed) + RULE_LENGTH * (ARRAY_SIZE(restricted) + 1),
};

static bool is_in_bucket(int call, int bucket)
{
    return call >= 0 && call % BUCKETS == bucket;
}

static void emit_rule(struct sock_fprog *program, int bucket, const struct argument_rule *rule)
{
    if (!is_in_bucket(rule->call, bucket))
        return;
    uint32_t argument = offsetof(struct seccomp_data, args) + rule->argument * sizeof(uint64_t);
    EMIT(program, SKIP(rule->call, 0, RULE_LENGTH - 1));
    EMIT(program, LOAD(argument + (IS_LITTLE_ENDIAN ? 0 : sizeof(uint32_t))));
    EMIT(program, AND(~rule->ignored));
    EMIT(program, SKIP(rule->value, 0, 1));
    EMIT(program, ALLOW);
    EMIT(program, LOAD_CALL);
}

/* The lengths of its jumps are filled in once their targets are known. */
static void emit_bucket(struct sock_fprog *program, int bucket)
{
    unsigned start = program->len;
    EMIT(program, SKIP(bucket, 0, 0));
    EMIT(program, LOAD_CALL);
    unsigned first_test = program->len;
    for (size_t i = 0; i < ARRAY_SIZE(allowed); i++)
        if (is_in_bucket(allowed[i], bucket))
            EMIT(program, SKIP(allowed[i], 0, 0));
    unsigned end_of_tests = program->len;
    for (size_t i = 0; i < ARRAY_SIZE(restricted); i++)
        emit_rule(program, bucket, &restricted[i]);
    /* abort() signals its own process. */
    emit_rule(program, bucket, &(struct argument_rule){S(tgkill), 0, getpid()});
    EMIT(program, REFUSE);
    for (unsigned i = first_test; i < end_of_tests; i++)
        program->filter[i].jt = program->len - i - 1;
    EMIT(program, ALLOW);
    program->filter[start].jf = program->len - start - 1;
}

int daemon_filter_install(struct error *err)
{
    struct sock_filter code[PROGRAM_MAX];
    struct sock_fprog program = {0, code};
    /* Another architecture's calls have other numbers. */
    EMIT(&program, LOAD(offsetof(struct seccomp_data, arch)));
    EMIT(&program, SKIP(native_architecture(), 1, 0));
    EMIT(&program, REFUSE);
    EMIT(&program, LOAD_CALL);
    EMIT(&program, AND(BUCKETS - 1));
    for (int bucket = 0; bucket < BUCKETS; bucket++)
        emit_bucket(&program, bucket);
    EMIT(&program, REFUSE);

    /* Without SPEC_ALLOW, Linux before 5.16 turns on slow defences against speculation. */
    const unsigned flags = SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH |
                           SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) < 0)
        return error_system(err, errno, "cannot install the daemon's seccomp filter");
    return 0;
}
