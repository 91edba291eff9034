/* Reading directories, copying and renaming. Check runs each test in a process of its own. */
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/file_copy.h"
#include "base/text.h"
#include "base/tree.h"
#include "unit/unit.h"

static char *top;

static void enter(void)
{
    top = text_format("%s/files.XXXXXX", getenv("TMPDIR") ?: "/tmp");
    ck_assert(top && mkdtemp(top) && chdir(top) == 0);
}

static void leave(void)
{
    ck_assert_int_eq(tree_remove(AT_FDCWD, top), 0);
    free(top);
}

static void put(const char *path, const char *text)
{
    ck_assert_int_eq(file_replace(path, text, strlen(text), 0600, false), 0);
}

static void expect(const char *path, const char *text)
{
    autobuffer struct buffer found = {0};
    ck_assert_int_eq(file_read(AT_FDCWD, path, 100, &found), 0);
    ck_assert_str_eq(found.data, text);
}

/* Makes `call` fail, as a lesser file system would, unless its argument `nth` is 0. */
static void refuse(int call, unsigned nth, unsigned number)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    ck_assert_int_eq(
        seccomp_rule_add(filter, SCMP_ACT_ERRNO(number), call, 1, SCMP_CMP(nth, SCMP_CMP_NE, 0)),
        0);
    ck_assert_int_eq(seccomp_load(filter), 0);
    seccomp_release(filter);
}

START_TEST(a_directory_of_several_blocks_is_read_whole)
{
    enum {
        COUNT = 400
    };
    ck_assert(!dir_has_entries(AT_FDCWD, "."));
    char name[256];
    for (int i = 0; i < COUNT; i++) {
        snprintf(name, sizeof name, "%0200d", i);
        ck_assert_int_eq(mkdir(name, 0700), 0);
    }
    ck_assert(dir_has_entries(AT_FDCWD, "."));
    autoclose int place = open(".", O_PATH);
    autodir struct dir plain = dir_open(place, ""), sorted = dir_open_sorted(place, "");
    autodir struct dir reversed = dir_open_sorted(place, "");
    dir_reverse(&reversed);
    int seen = 0;
    EACH_DIR_ENTRY (entry, &plain) {
        ck_assert_uint_eq(strlen(entry->d_name), 200);
        snprintf(name, sizeof name, "%0200d", seen++);
        ck_assert_str_eq(dir_next(&sorted)->d_name, name);
        snprintf(name, sizeof name, "%0200d", COUNT - seen);
        ck_assert_str_eq(dir_next(&reversed)->d_name, name);
    }
    ck_assert_int_eq(seen, COUNT);
    ck_assert_ptr_null(dir_next(&sorted));
    ck_assert_int_eq(plain.error | sorted.error, 0);
}
END_TEST

START_TEST(a_directory_that_cannot_be_read_has_an_error_and_no_entries)
{
    put("file", "");
    struct dir dirs[] = {dir_open(AT_FDCWD, "missing"), dir_open_sorted(AT_FDCWD, "file"),
                         dir_open(AT_FDCWD, NULL), dir_adopt(open(".", O_PATH))};
    const int errors[] = {-ENOENT, -ENOTDIR, -ENOMEM, -EBADF};
    for (size_t i = 0; i < ARRAY_SIZE(dirs); i++) {
        ck_assert_ptr_null(dir_next(&dirs[i]));
        ck_assert_int_eq(dirs[i].error, errors[i]);
        dir_close(&dirs[i]);
    }
}
END_TEST

START_TEST(a_copy_keeps_data_and_holes)
{
    if (_i)
        refuse(SCMP_SYS(copy_file_range), 4, EXDEV);
    autoclose int from = creat("from", 0600), to = open("to", O_RDWR | O_CREAT, 0600);
    ck_assert(pwrite(from, "data", 4, 1 << 22) == 4 && ftruncate(from, 1 << 24) == 0);
    autoclose int reader = open("from", O_RDONLY);
    ck_assert_int_eq(file_copy(reader, to), 0);
    char data[5] = "";
    struct stat st;
    ck_assert(pread(to, data, 4, 1 << 22) == 4 && fstat(to, &st) == 0);
    ck_assert_str_eq(data, "data");
    ck_assert_int_eq(st.st_size, 1 << 24);
    ck_assert_int_lt(st.st_blocks * 512, 1 << 22);
}
END_TEST

static int refuse_chunk(void *context, const void *data, size_t length)
{
    buffer_append(context, data, length);
    return -EDQUOT;
}

START_TEST(a_stream_ends_at_its_limit_or_at_a_refusal)
{
    put("from", "abcdef");
    autoclose int from = open("from", O_RDONLY), to = creat("to", 0600);
    autobuffer struct buffer seen = {0};
    ck_assert_int_eq(file_copy_stream(from, to, 2, NULL, NULL), 2);
    ck_assert_int_eq(file_copy_stream(from, to, 2, refuse_chunk, &seen), -EDQUOT);
    ck_assert_int_eq(file_copy_stream(from, to, UINT64_MAX, NULL, NULL), 2);
    ck_assert_str_eq(seen.data, "cd");
    expect("to", "abef");
}
END_TEST

START_TEST(a_rename_replaces_nothing_on_any_file_system)
{
    enum rename_fallback fallback = _i % 2 ? RENAME_BY_LINK : RENAME_AFTER_CHECK;
    if (_i >= 2)
        refuse(SCMP_SYS(renameat2), 4, EINVAL);
    if (_i >= 4)
        refuse(SCMP_SYS(linkat), 1, EPERM);
    put("one", "1");
    put("two", "2");
    ck_assert(symlink("nowhere", "dangling") == 0 && mkdir("dir", 0700) == 0);
    ck_assert_int_eq(file_rename_new(AT_FDCWD, "one", AT_FDCWD, "two", fallback), -EEXIST);
    ck_assert_int_eq(file_rename_new(AT_FDCWD, "one", AT_FDCWD, "dangling", fallback), -EEXIST);
    ck_assert_int_eq(file_rename_new(AT_FDCWD, "dir", AT_FDCWD, "moved", fallback), 0);
    ck_assert_int_eq(file_rename_new(AT_FDCWD, "one", AT_FDCWD, "moved/one", fallback), 0);
    ck_assert_int_eq(file_rename_new(AT_FDCWD, "one", AT_FDCWD, "three", fallback), -ENOENT);
    expect("two", "2");
    expect("moved/one", "1");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, enter, leave);
    tcase_add_test(tests, a_directory_of_several_blocks_is_read_whole);
    tcase_add_test(tests, a_directory_that_cannot_be_read_has_an_error_and_no_entries);
    tcase_add_loop_test(tests, a_copy_keeps_data_and_holes, 0, 2);
    tcase_add_test(tests, a_stream_ends_at_its_limit_or_at_a_refusal);
    tcase_add_loop_test(tests, a_rename_replaces_nothing_on_any_file_system, 0, 6);
}
