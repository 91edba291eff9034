#include "base/number.h"

#include "unit/unit.h"

static const struct {
    const char *text;
    unsigned base;
    uint64_t max;
    int result;
    uint64_t number;
} cases[] = {
    {"0", 10, 0, 0, 0},
    {"007", 10, 7, 0, 7},
    {"755", 8, 07777, 0, 0755},
    {"fF", 16, 255, 0, 255},
    {"18446744073709551615", 10, UINT64_MAX, 0, UINT64_MAX},
    {"18446744073709551616", 10, UINT64_MAX, -ERANGE},
    {"10000000000000000", 16, UINT64_MAX, -ERANGE},
    {"65536", 10, 65535, -ERANGE},
    {"1", 10, 0, -ERANGE},
    {NULL, 10, 99, -EINVAL},
    {"", 10, 99, -EINVAL},
    {"-1", 10, UINT64_MAX, -EINVAL},
    {"+1", 10, 99, -EINVAL},
    {" 1", 10, 99, -EINVAL},
    {"1\n", 10, 99, -EINVAL},
    {"0x1", 16, 99, -EINVAL},
    {"8", 8, 99, -EINVAL},
    {"a", 10, 99, -EINVAL},
    {"g", 16, 99, -EINVAL},
    {"\x11", 16, 99, -EINVAL},
    {"999z", 10, 99, -EINVAL},
};

START_TEST(only_digits_within_the_limit_are_a_number)
{
    uint64_t number = 42;
    ck_assert_int_eq(number_parse(cases[_i].text, cases[_i].base, cases[_i].max, &number),
                     cases[_i].result);
    ck_assert_uint_eq(number, cases[_i].result ? 42 : cases[_i].number);
}
END_TEST

START_TEST(an_int_never_wraps)
{
    ck_assert_int_eq(number_parse_int("2147483647"), 2147483647);
    ck_assert_int_eq(number_parse_int("4294967297"), -ERANGE);
    ck_assert_int_eq(number_parse_int("self"), -EINVAL);
}
END_TEST

START_TEST(scanning_stops_behind_the_digits)
{
    const char *text = "fe:01";
    uint64_t number;
    ck_assert_int_eq(number_scan(&text, 16, 255, &number), 0);
    ck_assert_uint_eq(number, 254);
    ck_assert_int_eq(number_scan(&text, 16, 255, &number), -EINVAL);
    ck_assert_str_eq(text, ":01");
}
END_TEST

START_TEST(a_label_finds_its_number)
{
    const char *status = "Name:\tx\nPid:\t-1\nPPid:\t 12\n";
    uint64_t number;
    ck_assert_int_eq(number_after(status, "\nPPid:", 10, &number), 0);
    ck_assert_uint_eq(number, 12);
    ck_assert_int_eq(number_after(status, "\nPid:", 10, &number), -EINVAL);
    ck_assert_int_eq(number_after(status, "\nTgid:", 10, &number), -EINVAL);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, only_digits_within_the_limit_are_a_number, 0, ARRAY_SIZE(cases));
    tcase_add_test(tests, an_int_never_wraps);
    tcase_add_test(tests, scanning_stops_behind_the_digits);
    tcase_add_test(tests, a_label_finds_its_number);
}
