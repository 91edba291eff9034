/* The gate fails closed: what nobody has declared or judged reaches no source. */
#include "daemon/gate/gate.h"

#include <signal.h>
#include <string.h>

#include "daemon/gate/internal.h"
#include "daemon/inode/entry.h"
#include "daemon/lock_order.h"
#include "daemon/ops/dispatch.h"
#include "unit/unit.h"

enum {
    OPCODES_MAX = 256
};

typedef void handler_fn(void);

static bool has_handler(const struct fuse_lowlevel_ops *operations, size_t offset)
{
    handler_fn *handler;
    memcpy((void *)&handler, (const char *)operations + offset, sizeof handler);
    return handler != NULL;
}

static size_t count_undeclared(const struct fuse_lowlevel_ops *operations)
{
    size_t count = 0;
    for (size_t offset = 0; offset < sizeof *operations; offset += sizeof(handler_fn *)) {
        bool is_declared = false;
        for (uint32_t opcode = 0; opcode < OPCODES_MAX; opcode++)
            is_declared |= needs_of(opcode) && needs_of(opcode)->handler == offset;
        count += has_handler(operations, offset) && !is_declared;
    }
    return count;
}

START_TEST(every_operation_has_a_declared_need)
{
    ck_assert_uint_eq(count_undeclared(&dispatch_operations), 0);
    struct fuse_lowlevel_ops more = dispatch_operations;
    more.readdir = more.readdirplus;
    ck_assert_uint_eq(count_undeclared(&more), 1);
}
END_TEST

START_TEST(every_declared_need_has_an_operation)
{
    for (uint32_t opcode = 0; opcode < OPCODES_MAX; opcode++)
        ck_assert_msg(!needs_of(opcode) ||
                          has_handler(&dispatch_operations, needs_of(opcode)->handler),
                      "opcode %u", opcode);
    ck_assert_ptr_null(needs_of(UINT32_MAX));
}
END_TEST

static struct source source;

/* What the gate says to a call that has declared `most` and asks for `need`. */
static int ask(enum need most, struct verdict verdict, enum need need)
{
    struct volume volume = {.class = &volume_mount, .source = &source};
    struct source *given = NULL;
    lock_order_take(LOCK_SESSION);
    int result = gate_source(&(struct call){.connection = &(struct connection){0}, .most = most},
                             &(struct judged_path){.volume = &volume, .verdict = verdict}, need,
                             NULL, &given);
    lock_order_release(LOCK_SESSION);
    ck_assert_ptr_eq(given, result == 0 ? &source : NULL);
    return result;
}

START_TEST(a_zeroed_verdict_hides)
{
    for (enum need need = NEED_STAT; need <= NEED_WRITE; need++) {
        ck_assert_int_eq(ask(NEED_WRITE, (struct verdict){0}, need), -ENOENT);
        ck_assert_int_eq(ask(NEED_WRITE, (struct verdict){VERDICT_WRITE}, need), 0);
    }
}
END_TEST

START_TEST(an_operation_gets_no_more_than_it_declared)
{
    const struct verdict writable = {VERDICT_WRITE};
    ck_assert_int_eq(ask(NEED_READ, writable, NEED_READ), 0);
    ck_assert_int_eq(ask(NEED_READ, writable, NEED_WRITE), -EPERM);
    ck_assert_int_eq(ask(NEED_UNDECLARED, writable, NEED_STAT), -EPERM);
    ck_assert_int_eq(ask(NEED_NOTHING, writable, NEED_NOTHING), -EPERM);
    ck_assert_int_eq(ask(NEED_WRITE, writable, NEED_UNDECLARED), -EPERM);
}
END_TEST

START_TEST(each_level_allows_what_it_says)
{
    /* For stat, read, content and write. */
    static const char *const allowed[] = {
        [VERDICT_HIDE] = "----", [VERDICT_DENY] = "s---", [VERDICT_PASSAGE] = "sr--",
        [VERDICT_READ] = "src-", [VERDICT_ASK] = "src-",  [VERDICT_WRITE] = "srcw",
    };
    for (enum verdict_level level = VERDICT_HIDE; level <= VERDICT_WRITE; level++)
        for (enum need need = NEED_STAT; need <= NEED_WRITE; need++)
            ck_assert_int_eq(ask(NEED_WRITE, (struct verdict){level}, need) == 0,
                             allowed[level][need - NEED_STAT] != '-');
}
END_TEST

START_TEST(a_sync_outwaits_a_caller_that_woke_late_and_no_more)
{
    struct connection connection = {0};
    ck_assert_int_eq(entry_unwatched_expiry(&connection, 10000), 0);
    connection.told_brief_ms = 10000;
    ck_assert_int_gt(entry_unwatched_expiry(&connection, 10200), 10200 + 20);
    ck_assert_int_lt(entry_unwatched_expiry(&connection, 10200), 10200 + 50);
    ck_assert_int_lt(entry_unwatched_expiry(&connection, 11000), 11000);
    connection.told_remote_ms = 10000;
    ck_assert_int_gt(entry_unwatched_expiry(&connection, 10200), 10200 + 1000);
    ck_assert_int_lt(entry_unwatched_expiry(&connection, 12000), 12000);
}
END_TEST

#ifdef SANITIZED
START_TEST(locks_out_of_order_abort)
{
    lock_order_take(LOCK_CONNECTION);
    lock_order_take(LOCK_SESSION);
}
END_TEST
#endif
void add_tests(TCase *tests)
{
    tcase_add_test(tests, every_operation_has_a_declared_need);
    tcase_add_test(tests, every_declared_need_has_an_operation);
    tcase_add_test(tests, a_zeroed_verdict_hides);
    tcase_add_test(tests, an_operation_gets_no_more_than_it_declared);
    tcase_add_test(tests, each_level_allows_what_it_says);
    tcase_add_test(tests, a_sync_outwaits_a_caller_that_woke_late_and_no_more);
#ifdef SANITIZED
    tcase_add_test_raise_signal(tests, locks_out_of_order_abort, SIGABRT);
#endif
}
