#include "base/message.h"

#include <string.h>

#include "unit/unit.h"

#define LONG "QUJD+/QUJD+/QUJD+/QUJD+/QUJD+/QUJD+/QUJD+/QUJD+/QUJD+/QUJD+/QUJD+/"

static const char *const lines[] = {
    "{\"id\":\"1\",\"event\":\"stdout\",\"data\":\"" LONG "==\"}",
    "{\"event\":\"stdout\",\"data\":\"\"}",
    "{\"data\":\"alone\"}",
    "{\"a\":1,\"data\":\"x\",\"b\":\"y\"}",
    "{\"a\":1,\"data\":7}",
    "{\"a\":1,\"data\":\"\\n" LONG "\"}",
    "{\"a\":1,\"data\":\"" LONG "\\\"\"}",
    "{\"a\":1,\"data\":\"\\u0000\xc3\xa9\"}",
    "{\"a\":{\"b\":1,\"data\":\"x\"}}",
    "{\"a\":{\"b\":1,\"data\":\"x\"}",
    "{\"a\":1,\"data\":\"\xff" LONG "\"}",
    "{\"a\":1,\"data\":\"}",
    "{,\"data\":\"x\"}",
    "",
};

START_TEST(a_line_reads_and_writes_as_it_does_with_jansson)
{
    const char *line = lines[_i];
    autojson json_t *expected = json_loads(line, JSON_ALLOW_NUL, NULL);
    autojson json_t *message = message_parse(line, strlen(line), NULL);
    ck_assert(expected ? json_equal(expected, message) : !message);
    if (message) {
        autobuffer struct buffer out = {0};
        message_append(&out, message, 0);
        autofree char *whole = text_format("%s\n", line);
        ck_assert_str_eq(out.data, whole);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_line_reads_and_writes_as_it_does_with_jansson, 0,
                        ARRAY_SIZE(lines));
}
