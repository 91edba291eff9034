/* In a loop test, the second round takes the slower way: a fork, or no pidfd. */
#include "base/spawn.h"

#include <fcntl.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/file.h"
#include "git/run.h"
#include "unit/unit.h"

#define SHELL(script) ((char *[]){"sh", "-c", script, NULL})

static void expect(int fd, const char *text)
{
    char found[100] = "";
    ck_assert_int_ge(pread(fd, found, sizeof found - 1, 0), 0);
    ck_assert_str_eq(found, text);
}

START_TEST(descriptors_can_swap_or_keep_their_numbers)
{
    int files[3];
    for (int i = 0; i < 3; i++) {
        autoclose int fd = memfd_create("file", MFD_CLOEXEC);
        files[i] = fcntl(fd, F_DUPFD_CLOEXEC, 20);
    }
    /* Check's own descriptors are low, so another process rearranges them. */
    pid_t child = fork();
    if (child == 0) {
        for (int i = 0; i < 3; i++)
            dup3(files[i], 3 + i, O_CLOEXEC);
        struct spawn spawn = {SHELL("cat && echo $A >&3 && pwd >&4 && echo same >&5 && exit 7"),
                              (char *[]){"A=set", NULL}, "/",
                              SPAWN_FDS(SPAWN_NULL, SPAWN_NULL, SPAWN_INHERIT, 4, 3, 5),
                              .death_signal = _i ? SIGKILL : 0};
        _exit(spawn_wait(spawn_start(&spawn), 0) != W_EXITCODE(7, 0));
    }
    ck_assert_int_eq(spawn_wait(child, 0), 0);
    expect(files[0], "/\n");
    expect(files[1], "set\n");
    expect(files[2], "same\n");
}
END_TEST

START_TEST(a_detached_child_leads_a_session)
{
    struct spawn spawn = {(char *[]){"sleep", "100", NULL}, .detached = true};
    pid_t pid = spawn_start(&spawn);
    ck_assert_int_eq(getsid(pid), pid);
    kill(pid, SIGTERM);
    ck_assert_int_eq(spawn_wait(pid, 1), -ETIMEDOUT);
}
END_TEST

static int refuse(void *context, struct error *err)
{
    return error_set(err, EPERM, "%s", (char *)context);
}

START_TEST(a_failure_to_start_is_told)
{
    ck_assert_int_eq(spawn_start(&(struct spawn){(char *[]){"/missing", NULL}}), -ENOENT);
    ck_assert_int_eq(spawn_start(&(struct spawn){SHELL("true"), SPAWN_FDS(-1)}), -EBADF);
    autoclose int fd = memfd_create("file", MFD_CLOEXEC);
    struct spawn spawn = {SHELL("echo started"), SPAWN_FDS(SPAWN_NULL, fd, fd), .prepare = refuse,
                          .context = "refused"};
    ck_assert_int_eq(spawn_wait(spawn_start(&spawn), 0), W_EXITCODE(127, 0));
    expect(fd, "refused\n");
}
END_TEST

START_TEST(output_has_limits_of_size_and_time)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(pidfd_open), 0);
    ck_assert(!_i || seccomp_load(filter) == 0);
    seccomp_release(filter);
    autobuffer struct buffer out = {0};
    ck_assert_int_eq(spawn_output(SHELL("echo out; echo err >&2"), NULL, 4, 100000, &out), 0);
    ck_assert_str_eq(out.data, "out\n");
    ck_assert_int_eq(spawn_output(SHELL("echo long"), NULL, 4, 0, &out), -EFBIG);
    ck_assert_int_eq(spawn_output(SHELL("exec sleep 100"), NULL, 4, 1, &out), -ETIMEDOUT);
    ck_assert_int_eq(wait(NULL), -1);
}
END_TEST

START_TEST(git_gets_no_repository_or_protocol_from_its_caller)
{
    setenv("GIT_INDEX_FILE", "/caller", 1);
    setenv("GIT_INDEX_FILE_2", "kept", 1);
    setenv("GIT_ALLOW_PROTOCOL", "file", 1);
    autobuffer struct buffer out = {0};
    struct git_command command = {"/", .output = &out};
    const char *words[] = {
        "-c", "alias.x=!echo $GIT_INDEX_FILE $GIT_INDEX_FILE_2 $GIT_ALLOW_PROTOCOL", "x", NULL};
    ck_assert_int_eq(git_run(&command, words, NULL), 0);
    ck_assert_str_eq(out.data, "kept none\n");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, descriptors_can_swap_or_keep_their_numbers, 0, 2);
    tcase_add_test(tests, a_detached_child_leads_a_session);
    tcase_add_test(tests, a_failure_to_start_is_told);
    tcase_add_loop_test(tests, output_has_limits_of_size_and_time, 0, 2);
    tcase_add_test(tests, git_gets_no_repository_or_protocol_from_its_caller);
}
