/* The layer of a draft against a plain directory. It needs root, to play several users. */
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/tree.h"
#include "draft/format.h"
#include "draft/layer/layer.h"
#include "draft/status.h"
#include "unit/draft-ops.h"
#include "unit/unit.h"

enum {
    USER = 65534
};

enum role {
    AS_ROOT,
    AS_USER,
    AS_ROOT_FOR_USER,
    ROLES
};

static char top[64];
static struct draft_options options;

static void set_up(void)
{
    strcpy(top, "/var/tmp/sbxfs-draft.XXXXXX");
    ck_assert(mkdtemp(top) && chmod(top, 0777) == 0 && chdir(top) == 0);
    umask(0);
    ck_assert(mkdir("host", 0755) == 0 && mkdir("plain", 0755) == 0);
    options = (struct draft_options){"layer", "/a", "host"};
}

static void tear_down(void)
{
    setfsuid(0);
    ck_assert(chdir("/") == 0 && tree_remove(AT_FDCWD, top) == 0);
}

static struct source *open_draft(void)
{
    struct error err;
    struct source *draft = draft_open(source_open_directory("host"), &options, &err);
    ck_assert_msg(draft, "%s", err.message);
    return draft;
}

static void put(const char *path, const char *text)
{
    ck_assert_int_eq(file_replace(path, text, strlen(text), 0644, false), 0);
}

static void take_role(enum role role)
{
    if (role == AS_ROOT)
        return;
    options.uid = USER;
    ck_assert_int_eq(setgroups(0, NULL), 0);
    if (role == AS_USER)
        ck_assert(setgid(USER) == 0 && setuid(USER) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);
    setfsgid(USER);
    setfsuid(USER);
}

/* Runs `body` on twin trees in a child, which may give up root. */
static void with_twins(enum role role, unsigned seed, void (*body)(unsigned seed))
{
    ops_populate("host", seed, role == AS_ROOT ? 0 : USER);
    ops_populate("plain", seed, role == AS_ROOT ? 0 : USER);
    struct source *host = source_open_directory("host");
    autofree char *before = ops_snapshot(host);
    pid_t child = check_fork();
    if (child == 0) {
        take_role(role);
        body(seed);
        _exit(0);
    }
    int status;
    ck_assert(waitpid(child, &status, 0) == child);
    if (status != 0)
        exit(1); /* the child has said why */
    autofree char *after = ops_snapshot(host);
    ck_assert_msg(strcmp(before, after) == 0, "the host has changed");
    host->ops->free(host);
}

static void expect_same(const char *got, const char *wanted, int step, const struct operation *op)
{
    size_t at = 0, line = 0;
    for (; got[at] && got[at] == wanted[at]; at++)
        line = got[at] == '\n' ? at : line;
    ck_assert_msg(got[at] == wanted[at], "after step %d, %s %s %s %u:\ndraft:%.160s\nplain:%.160s",
                  step, ops_name(op), op->path, op->other, op->number, got + line, wanted + line);
}

static void compare_with_plain(unsigned seed)
{
    struct source *draft = open_draft(), *plain = source_open_directory("plain");
    int done = 0;
    for (int step = 0; step < 300; step++) {
        struct operation op = ops_pick(plain, &seed);
        ino_t inode = ops_inode(draft, op.path), twin = ops_inode(plain, op.path);
        int wanted = ops_perform(plain, &op), got = ops_perform(draft, &op);
        ck_assert_msg(got == wanted, "step %d, %s %s %s %u: %s, but plainly %s", step,
                      ops_name(&op), op.path, op.other, op.number, strerror(-got),
                      strerror(-wanted));
        done += got == 0;
        if (step % 23 == 0) {
            draft->ops->free(draft);
            draft = open_draft();
        }
        const char *now = ops_inode(plain, op.path) == twin ? op.path : op.other;
        if (twin && ops_inode(plain, now) == twin)
            ck_assert_uint_eq(ops_inode(draft, now), inode);
        if (got == 0 || step % 8 == 0) {
            autofree char *seen = ops_snapshot(draft);
            autofree char *expected = ops_snapshot(plain);
            expect_same(seen, expected, step, &op);
        }
    }
    ck_assert_int_gt(done, 0);
}

START_TEST(random_operations_give_what_a_plain_directory_gives)
{
    with_twins(_i % ROLES, _i, compare_with_plain);
}
END_TEST

/* Kills `op` at its `stop`th system call, counted from the first on the layer. */
static void perform_and_die(const struct operation *op, int stop)
{
    pid_t child = fork();
    if (child == 0) {
        struct source *draft = open_draft();
        prctl(PR_SET_DUMPABLE, 1);
        if (ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 && raise(SIGSTOP) == 0)
            ops_perform(draft, op);
        _exit(0);
    }
    int status;
    ck_assert(waitpid(child, &status, 0) == child && WIFSTOPPED(status));
    for (int i = 0; i < 2 * stop && WIFSTOPPED(status); i++)
        ck_assert(ptrace(PTRACE_SYSCALL, child, 0, 0) == 0 && waitpid(child, &status, 0) == child);
    if (WIFSTOPPED(status))
        ck_assert(kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) == child);
}

static void kill_every_operation(unsigned seed)
{
    struct source *plain = source_open_directory("plain");
    for (int step = 0; step < 90; step++) {
        struct operation op = ops_pick(plain, &seed);
        autofree char *before = ops_snapshot(plain);
        ops_perform(plain, &op);
        autofree char *after = ops_snapshot(plain);
        /* A write to a file that cannot be read shows only after a later chmod. */
        bool done = strcmp(before, after) == 0;
        if (done) {
            struct source *draft = open_draft();
            ops_perform(draft, &op);
            draft->ops->free(draft);
        }
        /* Later and later, until it has taken effect. */
        for (int stop = 4; !done; stop += 1 + rand_r(&seed) % 5) {
            ck_assert_int_lt(stop, 500);
            perform_and_die(&op, stop);
            struct source *draft = open_draft();
            autofree char *seen = ops_snapshot(draft);
            draft->ops->free(draft);
            done = strcmp(seen, before) != 0;
            if (done)
                expect_same(seen, after, step, &op);
        }
    }
}

START_TEST(a_killed_operation_is_done_or_not_done)
{
    with_twins(_i % ROLES, 1000 + _i, kill_every_operation);
}
END_TEST

static int open_to_write(struct source *draft, const char *path, struct source_file *file)
{
    return draft->ops->open(draft, path, O_RDWR, 0, true, file);
}

START_TEST(a_copy_keeps_holes_and_leaves_its_directory_as_it_was)
{
    ck_assert_int_eq(mkdir("host/d", 0755), 0);
    autoclose int sparse = open("host/d/f", O_WRONLY | O_CREAT, 0644);
    ck_assert(pwrite(sparse, "x", 1, 1 << 30) == 1 && ftruncate(sparse, 2L << 30) == 0);
    ck_assert_int_eq(utimensat(AT_FDCWD, "host/d", (struct timespec[]){{7}, {7}}, 0), 0);
    struct source *draft = open_draft();
    struct source_file file;
    autoclose int fd = open_to_write(draft, "d/f", &file);
    char byte;
    ck_assert(pread(fd, &byte, 1, 1 << 30) == 1 && byte == 'x' && !file.borrowed);
    ck_assert(file.st.st_size == 2L << 30 && file.st.st_blocks < 1024);
    autoclose int dir = draft->ops->open(draft, "d", O_PATH, 0, false, &file);
    ck_assert_int_eq(file.st.st_mtime, 7);
    draft->ops->free(draft);
}
END_TEST

START_TEST(a_copy_gives_up_its_inode_number_when_the_host_does)
{
    put("host/f", "old");
    struct source *draft = open_draft();
    struct source_file file;
    autoclose int fd = open_to_write(draft, "f", &file);
    ck_assert_int_eq(rename("host/f", "host/g"), 0);
    ck_assert_uint_eq(ops_inode(draft, "g"), file.st.st_ino);
    ck_assert_uint_ne(ops_inode(draft, "f"), file.st.st_ino);
    draft->ops->free(draft);
}
END_TEST

START_TEST(a_shared_copy_keeps_its_origin_when_it_is_put_in_place_later)
{
    put("host/f", "old");
    ck_assert_int_eq(link("host/f", "host/g"), 0);
    for (int round = 0; round < 2; round++) {
        struct source *draft = open_draft();
        ino_t before = ops_inode(draft, "g");
        struct source_file file;
        autoclose int fd = open_to_write(draft, "f", &file);
        ck_assert(fd >= 0 && file.st.st_ino == before);
        draft->ops->free(draft);
        draft = open_draft();
        ck_assert_uint_eq(ops_inode(draft, "g"), before);
        draft->ops->free(draft);
        /* As after a kill before the last step of the copy. */
        ck_assert_int_eq(unlink("layer/" FORMAT_TREE "/f"), 0);
    }
}
END_TEST

START_TEST(a_record_that_cannot_be_written_again_stays)
{
    autoclose int base = open("plain", O_PATH);
    struct origin origin = {.serial = 7, .mode = S_IFDIR, .path = "d"}, found;
    ck_assert_int_eq(origin_write(base, &origin, NULL), 0);
    origin.serial = ORIGIN_REMOVED;
    struct rlimit limit;
    ck_assert(getrlimit(RLIMIT_FSIZE, &limit) == 0 && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, limit.rlim_max});
    int result = origin_write(base, &origin, NULL);
    setrlimit(RLIMIT_FSIZE, &limit);
    ck_assert_int_eq(result, -EFBIG);
    ck_assert(origin_read(base, origin_key("d"), &found, NULL) == 0 && found.serial == 7);
    free(found.path);
}
END_TEST

/* Makes a directory below `path` in the tree, goes into it, and returns what looking at it gives.
 */
static int go_down(struct source *draft, struct buffer *path, const char *name)
{
    ck_assert(mkdir(name, 0755) == 0 && chdir(name) == 0);
    buffer_printf(path, "%s%s", path->length ? "/" : "", name);
    autofree char *before = NULL;
    return draft->ops->path_before_move(draft, path->data, true, &before);
}

START_TEST(directories_with_long_paths_take_bounded_memory)
{
    struct source *draft = open_draft();
    autobuffer struct buffer path = {0};
    char name[NAME_MAX + 1] = {0};
    memset(name, 'x', NAME_MAX);
    ck_assert_int_eq(chdir("layer/" FORMAT_TREE), 0);
    for (int i = 0; i < 200; i++)
        ck_assert_int_eq(go_down(draft, &path, name), 0);
    size_t length = path.length;
    for (int i = 0; i < 1200; i++) {
        snprintf(name, sizeof name, "%d", i);
        ck_assert(go_down(draft, &path, name) == 0 && chdir("..") == 0);
        buffer_truncate(&path, length);
        ck_assert_uint_lt(mallinfo2().uordblks, 40 << 20);
    }
    int result = 0;
    for (int i = 0; i < 1500 && result == 0; i++)
        result = go_down(draft, &path, "d");
    ck_assert_int_eq(result, -ENAMETOOLONG);
    draft->ops->free(draft);
}
END_TEST

static sem_t copying, may_go_on;

static int pause_copy(void *context, int64_t bytes)
{
    (void)context;
    if (bytes >= 1 << 20) {
        sem_post(&copying);
        sem_wait(&may_go_on);
    }
    return 0;
}

static void *copy_big_file(void *draft)
{
    struct source_file file;
    autoclose int fd = open_to_write(draft, "big", &file);
    return fd == -ENOENT ? draft : NULL;
}

START_TEST(a_long_copy_holds_up_nothing_and_does_not_undo_a_removal)
{
    autoclose int big = open("host/big", O_WRONLY | O_CREAT, 0644);
    ck_assert_int_eq(posix_fallocate(big, 0, FORMAT_CONTENT_MAX + 1), 0);
    put("host/small", "x");
    options.charge = pause_copy;
    struct source *draft = open_draft();
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, copy_big_file, draft), 0);
    sem_wait(&copying);
    ck_assert_int_eq(draft->ops->rename(draft, "small", "moved", 0), 0);
    ck_assert_int_eq(draft->ops->remove(draft, "big", false), 0);
    sem_post(&may_go_on);
    void *found_it_gone;
    ck_assert(pthread_join(thread, &found_it_gone) == 0 && found_it_gone);
    draft->ops->free(draft);
}
END_TEST

static void *operate(void *draft)
{
    static _Atomic unsigned seeds;
    unsigned seed = seeds++;
    for (int i = 0; i < 1500; i++) {
        struct operation op = ops_pick(draft, &seed);
        if (strcmp(ops_name(&op), "write") != 0) /* it could open a FIFO that has just come */
            ops_perform(draft, &op);
    }
    return NULL;
}

START_TEST(threads_leave_in_memory_what_is_on_disk)
{
    ops_populate("host", 5, 0);
    struct source *draft = open_draft();
    pthread_t threads[4];
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, operate, draft), 0);
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        pthread_join(threads[i], NULL);
    autofree char *live = ops_snapshot(draft);
    draft->ops->free(draft);
    draft = open_draft();
    autofree char *stored = ops_snapshot(draft);
    expect_same(live, stored, 0, &(struct operation){0});
    draft->ops->free(draft);
}
END_TEST

static int refuse_all(void *context, int64_t bytes)
{
    (void)context;
    return bytes > 0 ? -EDQUOT : 0;
}

START_TEST(a_full_quota_stops_a_copy_and_not_a_removal)
{
    put("host/f", "content");
    options.charge = refuse_all;
    struct source *draft = open_draft();
    struct source_file file;
    ck_assert_int_eq(open_to_write(draft, "f", &file), -EDQUOT);
    ck_assert_int_eq(draft->ops->remove(draft, "f", false), 0);
    draft->ops->free(draft);
}
END_TEST

START_TEST(a_draft_is_empty_until_it_holds_a_change)
{
    ck_assert_int_eq(draft_is_empty("layer", NULL), 1);
    ck_assert_int_eq(mkdir("host/d", 0755), 0);
    struct source *draft = open_draft();
    ck_assert_int_eq(draft_is_empty("layer", NULL), 1);
    ck_assert_int_eq(draft->ops->make(draft, "d/new", S_IFDIR | 0755, NULL), 0);
    ck_assert_int_eq(draft_is_empty("layer", NULL), 0);
    ck_assert_int_eq(draft_is_empty(".", NULL), 0);
    ck_assert_int_eq(draft->ops->remove(draft, "d/new", true), 0);
    ck_assert_int_eq(draft_is_empty("layer", NULL), 1);
    draft->ops->free(draft);
}
END_TEST

START_TEST(a_newer_format_is_refused_untouched)
{
    ck_assert_int_eq(mkdir("layer", 0700), 0);
    put("layer/" FORMAT_MANIFEST, "sbxfs draft 3\n");
    struct error err;
    ck_assert_ptr_null(draft_open(source_open_directory("host"), &options, &err));
    ck_assert_ptr_nonnull(strstr(err.message, "format 3"));
    ck_assert(unlink("layer/" FORMAT_MANIFEST) == 0 && rmdir("layer") == 0);
}
END_TEST

void add_tests(TCase *tests)
{
    const char *asked = getenv("ROUNDS");
    int rounds = asked ? (int)strtol(asked, NULL, 10) : 3;
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, random_operations_give_what_a_plain_directory_gives, 0,
                        rounds * ROLES);
    tcase_add_loop_test(tests, a_killed_operation_is_done_or_not_done, 0, rounds);
    tcase_add_test(tests, a_shared_copy_keeps_its_origin_when_it_is_put_in_place_later);
    tcase_add_test(tests, a_record_that_cannot_be_written_again_stays);
    tcase_add_test(tests, directories_with_long_paths_take_bounded_memory);
    tcase_add_test(tests, a_copy_keeps_holes_and_leaves_its_directory_as_it_was);
    tcase_add_test(tests, a_copy_gives_up_its_inode_number_when_the_host_does);
    tcase_add_test(tests, a_long_copy_holds_up_nothing_and_does_not_undo_a_removal);
    tcase_add_test(tests, threads_leave_in_memory_what_is_on_disk);
    tcase_add_test(tests, a_full_quota_stops_a_copy_and_not_a_removal);
    tcase_add_test(tests, a_draft_is_empty_until_it_holds_a_change);
    tcase_add_test(tests, a_newer_format_is_refused_untouched);
}
