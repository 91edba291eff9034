#include "ipc/framing.h"

#include <string.h>
#include <sys/param.h>

#include "unit/unit.h"

static void describe(struct buffer *out, int result, json_t *request, const struct error *err)
{
    if (result < 0)
        buffer_printf(out, "<%s>", err->message);
    if (result > 0) {
        autofree char *text = json_dumps(request, JSON_COMPACT);
        buffer_puts(out, text);
        json_decref(request);
    }
}

/* Each request of `text`, compact, and each failure's message in angle brackets. */
static char *split(const char *text, size_t piece, size_t limit)
{
    struct framer framer = {.limit = limit};
    struct buffer out = {0};
    struct error err;
    json_t *request = NULL;
    int result;
    for (size_t rest = strlen(text); rest > 0;) {
        size_t length = MIN(piece, rest);
        rest -= length;
        while ((result = framer_feed(&framer, &text, &length, &request, &err)) != 0)
            describe(&out, result, request, &err);
    }
    result = framer_finish(&framer, &request, &err);
    describe(&out, result, request, &err);
    return buffer_steal(&out);
}

#define GOOD "{\"b\":2}"

static const char *const accepted[][2] = {
    {"{\"a\":1}\n" GOOD, "{\"a\":1}" GOOD},
    {"\xef\xbb\xbf{\r\n \"a\": [\r\n{}\r\n,\n{}]\r\n} \r\n\r\n\xef\xbb\xbf" GOOD "\n",
     "{\"a\":[{},{}]}" GOOD},
    {"{\"a\":\"}\\\"{[\\\\\"}\n", "{\"a\":\"}\\\"{[\\\\\"}"},
    {"{\"a\":\n{}}", "{\"a\":{}}"},
    {" \n\r\n", ""},
};

START_TEST(requests_are_found_however_the_stream_is_cut)
{
    for (size_t piece = 1; piece <= strlen(accepted[_i][0]); piece++) {
        autofree char *found = split(accepted[_i][0], piece, 100);
        ck_assert_str_eq(found, accepted[_i][1]);
    }
}
END_TEST

#define TEN(text) text text text text text text text text text text

static const char *const refused[][2] = {
    {"hello {}\n", "starts with \"{\""},
    {"[{}]\n", "not an array"},
    {"\xff\xfe{}\n", "UTF-16"},
    {"{\"a\":1} x\n", "text after"},
    {"{\"a\":1}{}\n", "text after"},
    {"{\"a\":1,}\n", "line 1, column 8"},
    {"{\n \"a\": tru\n}\n", "line 2"},
    {"{\"a\":1,\"a\":2}\n", "duplicate"},
    {"{\"a\":\"\xe9\"}\n", "UTF-8"},
    {"{\"a\":\"\\u0000\"}\n", "may not hold"},
    {"{\"a\":\"x\n", "inside a string"},
    {"{\"a\":[1}\n", "\"}\" closes a \"[\""},
    {"{\n \"a\":[1\n}\n", "\"}\" closes a \"[\""},
    {"{\"a\":1\n", "incomplete"},
    {"{\"a\":" TEN("[[[[") "\n", "depth 32"},
    {"{\"a\":\"" TEN(TEN("x")) "\"}\n", "limit is 100 bytes"},
    {"{\n \"a\":\"" TEN(TEN("x")) "\",\n \"c\":\n  {\"inner\":1}\n}\n", "limit is 100 bytes"},
};

START_TEST(a_bad_request_fails_once_and_the_next_one_works)
{
    autofree char *text = text_format("%s%s", refused[_i][0], GOOD);
    for (size_t piece = 1; piece <= strlen(text); piece++) {
        autofree char *found = split(text, piece, 100);
        ck_assert_msg(found[0] == '<' && strstr(found, refused[_i][1]), "%s", found);
        ck_assert_msg(text_ends_with(found, ">" GOOD) && !strstr(found, "><") &&
                          !strstr(found, "inner"),
                      "%s", found);
    }
}
END_TEST

static json_t *parse_nested(int depth, struct error *err)
{
    autobuffer struct buffer text = {0};
    buffer_puts(&text, "{\"a\":");
    for (int i = 0; i < 2 * (depth - 1); i++)
        buffer_puts(&text, i < depth - 1 ? "[" : "]");
    buffer_puts(&text, "}");
    return framing_parse(text.data, text.length, text.length, err);
}

START_TEST(the_limits_are_exact)
{
    struct error err;
    autojson json_t *deepest = parse_nested(FRAMING_DEPTH, &err);
    ck_assert_ptr_nonnull(deepest);
    ck_assert_ptr_null(parse_nested(FRAMING_DEPTH + 1, &err));
    ck_assert_str_eq(err.code, "invalid_request");
    ck_assert_ptr_null(framing_parse(GOOD, strlen(GOOD), strlen(GOOD) - 1, &err));
    ck_assert_str_eq(err.code, "limit_exceeded");
}
END_TEST

START_TEST(too_many_values_are_refused_before_they_are_parsed)
{
    autobuffer struct buffer text = {0};
    buffer_puts(&text, "{\"a\":[");
    for (int i = 0; i < FRAMING_VALUES; i++)
        buffer_puts(&text, "0,");
    struct error err;
    ck_assert_ptr_null(framing_parse(text.data, text.length, FRAMING_SESSION_LIMIT, &err));
    ck_assert_ptr_nonnull(strstr(err.message, "too many values"));
}
END_TEST

START_TEST(a_whole_text_is_exactly_one_request)
{
    static const char *const texts[][2] = {
        {"", "empty"}, {"{}\n{}", "only one"}, {"{\"a\":[", "closing \"]\""}};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        struct error err;
        ck_assert_ptr_null(framing_parse(texts[i][0], strlen(texts[i][0]), 100, &err));
        ck_assert_msg(strstr(err.message, texts[i][1]), "%s", err.message);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, requests_are_found_however_the_stream_is_cut, 0,
                        ARRAY_SIZE(accepted));
    tcase_add_loop_test(tests, a_bad_request_fails_once_and_the_next_one_works, 0,
                        ARRAY_SIZE(refused));
    tcase_add_test(tests, the_limits_are_exact);
    tcase_add_test(tests, too_many_values_are_refused_before_they_are_parsed);
    tcase_add_test(tests, a_whole_text_is_exactly_one_request);
}
