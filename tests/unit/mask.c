#include "sidecar/exec/mask.h"

#include <string.h>

#include "unit/unit.h"

static char *const secrets[] = {"token", "token-long", "enter", "abab"};

static const char *const cases[][2] = {
    {"a token b", "a *** b"}, {"token-long!", "***!"},   {"token-lo", "***-lo"},
    {"tokenter.", "***."},    {"ababab aba", "*** aba"}, {"totoken toke", "to*** toke"},
    {"nothing", "nothing"},
};

START_TEST(secrets_are_masked_however_the_stream_is_cut)
{
    const char *text = cases[_i][0];
    for (size_t piece = 1; piece <= strlen(text); piece++) {
        struct mask mask = {secrets, ARRAY_SIZE(secrets)};
        autobuffer struct buffer out = {0};
        for (size_t at = 0; at < strlen(text); at += piece)
            mask_feed(&mask, text + at, strnlen(text + at, piece), &out);
        mask_flush(&mask, &out);
        mask_free(&mask);
        ck_assert_str_eq(out.data, cases[_i][1]);
    }
}
END_TEST

START_TEST(only_the_possible_start_of_a_secret_is_held_back)
{
    struct mask mask = {secrets, ARRAY_SIZE(secrets)};
    autobuffer struct buffer out = {0};
    mask_feed(&mask, "prompt> tok", 11, &out);
    ck_assert_str_eq(out.data, "prompt> ");
    mask_free(&mask);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, secrets_are_masked_however_the_stream_is_cut, 0, ARRAY_SIZE(cases));
    tcase_add_test(tests, only_the_possible_start_of_a_secret_is_held_back);
}
