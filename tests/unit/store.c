/* The store and the audit log, on real files. */
#include "store/store.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/tree.h"
#include "unit/unit.h"

#define PLENTY (1 << 30)

static char dir[64], path[4096];
static struct error err;

static void make_dir(void)
{
    strcpy(dir, "/var/tmp/sbxfs-store.XXXXXX");
    ck_assert(mkdtemp(dir));
    snprintf(path, sizeof path, "%s/test.db", dir);
}

static void remove_dir(void)
{
    ck_assert_int_eq(tree_remove(AT_FDCWD, dir), 0);
}

static const char *const steps[] = {"CREATE TABLE notes (text TEXT UNIQUE)",
                                    "ALTER TABLE notes ADD COLUMN size INTEGER DEFAULT 7"};

static struct store *open_at(size_t version)
{
    struct store *store = store_open(path, &err);
    ck_assert_msg(store, "%s", err.message);
    ck_assert_int_eq(store_migrate(store, "notes", steps, version, &err), 0);
    return store;
}

static int add_note(struct store *store, const char *text)
{
    return store_run(store, &err, "INSERT INTO notes (text) VALUES (?)", "t", text);
}

static int number_of(struct store *store, const char *sql)
{
    autorows sqlite3_stmt *rows = store_query(store, &err, sql, "");
    ck_assert_int_eq(store_next(rows, &err), 1);
    return sqlite3_column_int(rows, 0);
}

START_TEST(an_older_store_is_upgraded_and_keeps_its_rows)
{
    struct store *store = open_at(1);
    ck_assert_int_eq(add_note(store, "'); DROP TABLE notes; --"), 1);
    store_close(store);
    store = open_at(2);
    ck_assert_int_eq(number_of(store, "SELECT size FROM notes WHERE text LIKE '%DROP%'"), 7);
    store_close(store);
}
END_TEST

static void read_files(struct buffer *bytes)
{
    autofree char *log = text_format("%s-wal", path);
    ck_assert_int_eq(file_read(AT_FDCWD, path, PLENTY, bytes), 0);
    ck_assert_int_eq(file_read(AT_FDCWD, log, PLENTY, bytes), 0);
}

START_TEST(a_newer_store_is_refused_untouched)
{
    struct store *store = open_at(2);
    if (_i == 1)
        ck_assert_int_ge(store_run(store, &err, "PRAGMA user_version = 2", ""), 0);
    store_close(store);
    autobuffer struct buffer before = {0}, after = {0};
    read_files(&before);
    store = store_open(path, &err);
    ck_assert(_i == 1 ? !store : store_migrate(store, "notes", steps, 1, &err) == -ENOTSUP);
    store_close(store);
    ck_assert(strstr(err.message, "newer sbxfs"));
    read_files(&after);
    ck_assert_uint_eq(before.length, after.length);
    ck_assert(memcmp(before.data, after.data, before.length) == 0);
}
END_TEST

START_TEST(a_failed_step_undoes_only_its_own_transaction)
{
    struct store *store = open_at(1);
    ck_assert_int_eq(store_begin(store, &err), 0);
    ck_assert_int_eq(add_note(store, "outer"), 1);
    ck_assert_int_eq(store_begin(store, &err), 0);
    ck_assert_int_eq(add_note(store, "inner"), 1);
    ck_assert_int_eq(store_finish(store, add_note(store, "outer"), &err), -EEXIST);
    ck_assert_int_eq(store_finish(store, 0, &err), 0);
    ck_assert_int_eq(number_of(store, "SELECT sum(length(text)) FROM notes"), strlen("outer"));
    store_close(store);
}
END_TEST

START_TEST(a_path_beyond_sqlites_limit_works)
{
    snprintf(path, sizeof path, "%s/%0250d/%0250d/%0250d", dir, 1, 2, 3);
    ck_assert_int_eq(file_make_dirs(path, 0700), 0);
    strncat(path, "/test.db", sizeof path - strlen(path) - 1);
    struct store *store = open_at(1);
    ck_assert_int_eq(add_note(store, "kept"), 1);
    ck_assert_int_eq(store_sync(store, &err), 0);
    store_close(store);
    store = open_at(1);
    ck_assert_int_eq(number_of(store, "SELECT count(*) FROM notes"), 1);
    store_close(store);
}
END_TEST

static int connections;

static int count_connection(void)
{
    connections++;
    return SQLITE_OK;
}

START_TEST(the_connection_that_commits_makes_the_checkpoints)
{
    ck_assert_int_eq(sqlite3_auto_extension((void (*)(void))count_connection), SQLITE_OK);
    struct store *store = open_at(1);
    for (int i = 0; i < 100; i++)
        ck_assert_int_eq(
            store_run(store, &err, "INSERT INTO notes (text) VALUES (randomblob(100000))", ""), 1);
    store_close(store);
    sqlite3_reset_auto_extension();
    ck_assert_int_eq(connections, 1);
    autofree char *log = text_format("%s-wal", path);
    struct stat st;
    ck_assert_int_eq(stat(log, &st), 0);
    ck_assert_int_lt(st.st_size, 8 << 20);
}
END_TEST

START_TEST(a_damaged_store_is_named)
{
    static const char junk[4096] = "not a database";
    ck_assert_int_eq(file_replace(path, junk, sizeof junk, 0600, false), 0);
    ck_assert(!store_open(path, &err));
    ck_assert(strstr(err.message, path) && strstr(err.message, "move it away"));
}
END_TEST

static struct audit *open_log(void)
{
    struct audit *audit = audit_open(path, &err);
    ck_assert_msg(audit, "%s", err.message);
    return audit;
}

/* Session N is called "N". */
static void add(struct audit *audit, uint64_t session, enum log_kind kind, int file, uint64_t limit)
{
    char name[24], text[24];
    snprintf(name, sizeof name, "%d", (int)session);
    snprintf(text, sizeof text, "/a/%d", file);
    struct audit_record record = {.session = session,
                                  .session_name = name,
                                  .kind = kind,
                                  .time_ms = clock_wall_ms(),
                                  .count = 1,
                                  .action = "write",
                                  .path = text};
    audit_add(audit, &record, limit);
}

struct tally {
    uint64_t rows, count;
};

static int count_up(void *context, const struct audit_record *record)
{
    struct tally *tally = context;
    tally->rows++;
    tally->count += record->count;
    return 0;
}

static struct tally tally_of(struct audit *audit, uint64_t session, enum log_kind kind)
{
    struct tally tally = {0};
    struct audit_filter filter = {.session = session, .kinds = LOG_BIT(kind)};
    ck_assert_int_eq(audit_each(audit, &filter, count_up, &tally, &err), 0);
    return tally;
}

START_TEST(repeats_are_counted_within_and_across_batches)
{
    struct audit *audit = open_log();
    for (int i = 0; i < 3000; i++) {
        add(audit, 1, LOG_DENIED, 0, PLENTY);
        if (i % 1000 == 0)
            ck_assert_int_eq(audit_flush(audit, &err), 0);
    }
    add(audit, 2, LOG_DENIED, 0, PLENTY);
    audit_close(audit);
    audit = open_log();
    ck_assert_uint_eq(tally_of(audit, 1, LOG_DENIED).rows, 1);
    ck_assert_uint_eq(tally_of(audit, 1, LOG_DENIED).count, 3000);
    ck_assert_uint_eq(tally_of(audit, 2, LOG_DENIED).count, 1);
    audit_close(audit);
}
END_TEST

START_TEST(a_flood_fills_only_its_own_session_and_every_loss_is_counted)
{
    enum {
        LIMIT = 20000
    };
    struct audit *audit = open_log();
    for (int i = 0; i < 5000; i++) {
        add(audit, 1, LOG_CHANGE, i, LIMIT);
        if (i % 50 == 0)
            add(audit, 2, LOG_CHANGE, i, LIMIT);
    }
    struct tally kept = tally_of(audit, 1, LOG_CHANGE), lost = tally_of(audit, 1, LOG_DROPPED);
    ck_assert_uint_lt(kept.rows, LIMIT / 50);
    ck_assert_uint_eq(lost.rows, 1);
    ck_assert_uint_eq(kept.count + lost.count, 5000);
    ck_assert_uint_eq(tally_of(audit, 2, LOG_CHANGE).rows, 100);

    audit_close(audit);
    audit = open_log();
    ck_assert_int_eq(audit_check(audit, 2, "2", LIMIT, &err), 0);
    ck_assert_int_eq(audit_check(audit, 1, "1", LIMIT, &err), -EDQUOT);
    ck_assert_str_eq(err.code, "limit_exceeded");
    ck_assert_int_eq(audit_clear(audit, "1", &err), 0);
    ck_assert_int_eq(audit_check(audit, 1, "1", LIMIT, &err), 0);
    ck_assert_uint_eq(tally_of(audit, 1, LOG_CHANGE).rows, 0);
    ck_assert_uint_eq(tally_of(audit, 2, LOG_CHANGE).rows, 100);
    audit_close(audit);
}
END_TEST

/* Enough other records to displace every recent row that the sessions share. */
START_TEST(another_sessions_records_do_not_make_a_full_log_grow)
{
    struct audit *audit = open_log();
    for (int i = 0; i < 30000; i++) {
        if (i % 3000 == 0)
            add(audit, 1, LOG_CHANGE, i, 0);
        add(audit, 2, LOG_CHANGE, i, PLENTY);
    }
    struct tally lost = tally_of(audit, 1, LOG_DROPPED);
    ck_assert_uint_eq(lost.rows, 1);
    ck_assert_uint_eq(lost.count, 10);
    audit_close(audit);
}
END_TEST

START_TEST(records_wait_while_they_cannot_be_written)
{
    struct audit *audit = open_log();
    struct rlimit old;
    signal(SIGXFSZ, SIG_IGN);
    ck_assert_int_eq(getrlimit(RLIMIT_FSIZE, &old), 0);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){64 << 10, old.rlim_max}), 0);
    for (int i = 0; i < 5000; i++)
        add(audit, 1, LOG_CHANGE, i, PLENTY);
    ck_assert_int_lt(audit_flush(audit, &err), 0);
    ck_assert_int_lt(audit_check(audit, 2, "2", PLENTY, &err), 0);
    ck_assert(strstr(err.message, "audit log cannot be written"));

    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &old), 0);
    ck_assert_uint_eq(tally_of(audit, 1, LOG_CHANGE).count, 5000);
    ck_assert_int_eq(audit_check(audit, 2, "2", PLENTY, &err), 0);
    audit_close(audit);
}
END_TEST

START_TEST(a_closed_sessions_records_go_after_thirty_days)
{
    struct audit *audit = open_log();
    for (uint64_t session = 1; session <= 3; session++)
        add(audit, session, LOG_DENIED, 0, PLENTY);
    ck_assert_int_ge(audit_retire(audit, 1, &err), 0);
    ck_assert_int_ge(audit_retire(audit, 2, &err), 0);
    struct store *store = store_open(path, &err);
    ck_assert_int_eq(store_run(store, &err,
                               "UPDATE sessions SET closed = closed - (35 - 3 * id) * 86400000",
                               ""),
                     3);
    store_close(store);
    ck_assert_int_ge(audit_retire(audit, 3, &err), 0);
    ck_assert_uint_eq(tally_of(audit, 1, LOG_DENIED).rows, 0);
    ck_assert_uint_eq(tally_of(audit, 2, LOG_DENIED).rows, 1);
    ck_assert_uint_eq(tally_of(audit, 3, LOG_DENIED).rows, 1);
    audit_close(audit);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, make_dir, remove_dir);
    tcase_add_test(tests, an_older_store_is_upgraded_and_keeps_its_rows);
    tcase_add_loop_test(tests, a_newer_store_is_refused_untouched, 0, 2);
    tcase_add_test(tests, a_failed_step_undoes_only_its_own_transaction);
    tcase_add_test(tests, a_path_beyond_sqlites_limit_works);
    tcase_add_test(tests, the_connection_that_commits_makes_the_checkpoints);
    tcase_add_test(tests, a_damaged_store_is_named);
    tcase_add_test(tests, repeats_are_counted_within_and_across_batches);
    tcase_add_test(tests, a_flood_fills_only_its_own_session_and_every_loss_is_counted);
    tcase_add_test(tests, another_sessions_records_do_not_make_a_full_log_grow);
    tcase_add_test(tests, records_wait_while_they_cannot_be_written);
    tcase_add_test(tests, a_closed_sessions_records_go_after_thirty_days);
}
