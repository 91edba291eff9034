#include "base/base64.h"

#include <string.h>

#include "unit/unit.h"

static const char *const pairs[][2] = {
    {"", ""},
    {"f", "Zg=="},
    {"fo", "Zm8="},
    {"foo", "Zm9v"},
    {"foob", "Zm9vYg=="},
    {"fooba", "Zm9vYmE="},
    {"\xfb\xff\xfe", "+//+"},
};

START_TEST(known_texts_go_both_ways)
{
    autobuffer struct buffer text = {0}, bytes = {0};
    base64_encode(&text, pairs[_i][0], strlen(pairs[_i][0]));
    ck_assert_str_eq(text.data, pairs[_i][1]);
    ck_assert_int_eq(base64_decode(&bytes, text.data, text.length, NULL), 0);
    ck_assert_str_eq(bytes.data, pairs[_i][0]);
}
END_TEST

START_TEST(every_byte_survives)
{
    char all[256];
    for (size_t i = 0; i < sizeof all; i++)
        all[i] = (char)i;
    autobuffer struct buffer text = {0}, bytes = {0};
    base64_encode(&text, all, sizeof all);
    ck_assert_int_eq(base64_decode(&bytes, text.data, text.length, NULL), 0);
    ck_assert_uint_eq(bytes.length, sizeof all);
    ck_assert_mem_eq(bytes.data, all, sizeof all);
}
END_TEST

START_TEST(line_breaks_and_missing_padding_are_accepted)
{
    autobuffer struct buffer bytes = {0};
    ck_assert_int_eq(base64_decode(&bytes, "Zm9v\r\nYg\n", 9, NULL), 0);
    ck_assert_str_eq(bytes.data, "foob");
}
END_TEST

static const char *const faults[][2] = {
    {"Zm9v!", "\"!\" at offset 4"}, {"Zm 9v", "\" \" at offset 2"},
    {"-_-_", "URL alphabet"},       {"Z===", "misplaced"},
    {"Zg===", "misplaced"},         {"Zg==Zg==", "after the padding"},
    {"Zm9vY", "cut short"},         {"Zm", "cut short"},
    {"Zg=", "cut short"},           {"Zm\xc3\xa9", "byte 0xc3"},
};

START_TEST(a_fault_is_named)
{
    autobuffer struct buffer bytes = {0};
    struct error err;
    ck_assert_int_eq(base64_decode(&bytes, faults[_i][0], strlen(faults[_i][0]), &err), -EINVAL);
    ck_assert_msg(strstr(err.message, faults[_i][1]), "%s", err.message);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, known_texts_go_both_ways, 0, ARRAY_SIZE(pairs));
    tcase_add_test(tests, every_byte_survives);
    tcase_add_test(tests, line_breaks_and_missing_padding_are_accepted);
    tcase_add_loop_test(tests, a_fault_is_named, 0, ARRAY_SIZE(faults));
}
