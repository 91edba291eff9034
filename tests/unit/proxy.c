/* The proxy shares the hub's parser of heads, but must pass on much that the hub refuses. */
#include <string.h>

#include "proxy/dns.h"
#include "proxy/request.h"
#include "unit/unit.h"

START_TEST(a_request_may_have_many_headers_and_a_chunked_body)
{
    autobuffer struct buffer headers = {0}, in = {0}, out = {0}, expected = {0};
    for (int i = 0; i < 100; i++)
        buffer_printf(&headers, "A%d: b\r\n", i);
    buffer_puts(&headers, "Transfer-Encoding: chunked\r\n");
    buffer_printf(&in, "PUT http://a.test?q#f HTTP/1.1\nhost: b.test\n%s\n", headers.data);
    struct proxy_request request = {0};
    ck_assert_int_eq(proxy_request_parse(&request, in.data, in.length, NULL), 0);
    proxy_request_format(&request, NULL, &out);
    buffer_printf(&expected, "PUT /?q HTTP/1.1\r\nHost: a.test\r\n%sConnection: close\r\n\r\n",
                  headers.data);
    ck_assert_str_eq(out.data, expected.data);
    free(request.head);
}
END_TEST

START_TEST(a_malformed_header_is_refused_in_a_request)
{
    static const char *const lines[] = {"A: b", "Host : b.test", " folded", "A: b\rHost: b.test"};
    for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
        autobuffer struct buffer in = {0};
        buffer_printf(&in, "GET http://a.test/ HTTP/1.1\r\n%s\r\n\r\n", lines[i]);
        struct proxy_request request = {0};
        ck_assert_int_eq(proxy_request_parse(&request, in.data, in.length, NULL), i ? -EINVAL : 0);
        free(request.head);
    }
}
END_TEST

START_TEST(a_folded_header_is_kept_in_a_response)
{
    const char *text = "HTTP/1.0 404 Not Found\nA: b\n folded\nkeep-alive: 5\n\n";
    autofree struct http_head *head = http_head_parse(text, strlen(text));
    ck_assert_int_eq(head->status, 404);
    autobuffer struct buffer out = {0};
    proxy_response_format(head, &out);
    ck_assert_str_eq(out.data,
                     "HTTP/1.0 404 Not Found\r\nA: b\r\n folded\r\nConnection: close\r\n\r\n");
}
END_TEST

START_TEST(a_response_loses_the_headers_that_connection_names_but_not_its_framing)
{
    const char *text = "HTTP/1.1 200 OK\nx-a: 1\n folded\nConnection: X-A,\tTransfer-Encoding\n"
                       "X-B: 2\nX-Bb: 3\nTransfer-Encoding: chunked\nconnection: x-b\n\n";
    autofree struct http_head *head = http_head_parse(text, strlen(text));
    autobuffer struct buffer out = {0};
    proxy_response_format(head, &out);
    ck_assert_str_eq(out.data, "HTTP/1.1 200 OK\r\nX-Bb: 3\r\nTransfer-Encoding: chunked\r\n"
                               "Connection: close\r\n\r\n");
}
END_TEST

START_TEST(a_request_to_a_hosts_own_port_cannot_name_another_host)
{
    static const char *const starts[] = {"GET /", "GET http://b.test/", "CONNECT b.test:80"};
    for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
        autobuffer struct buffer in = {0};
        buffer_printf(&in, "%s HTTP/1.1\r\nHost: b.test\r\n\r\n", starts[i]);
        struct proxy_request request = {0};
        proxy_request_aim(&request, "a.test", 80);
        ck_assert_int_eq(proxy_request_parse(&request, in.data, in.length, NULL), i ? -EINVAL : 0);
        ck_assert_str_eq(request.authority, "a.test:80");
        free(request.head);
    }
}
END_TEST

#define QUERY(question) "\x12\x34\1\0\0\1\0\0\0\0\0\0" question
#define PARSE(query, text) dns_parse(query, (const uint8_t *)(text), sizeof(text) - 1)

START_TEST(a_label_with_a_dot_or_a_nul_does_not_pass_for_another_name)
{
    struct dns_query query;
    ck_assert_int_eq(PARSE(&query, QUERY("\1A\4Test\0\0\1\0\1")), DNS_OK);
    ck_assert_str_eq(query.name, "a.test");
    ck_assert_int_eq(PARSE(&query, QUERY("\6a.test\2\0*\0\0\1\0\1")), DNS_OK);
    ck_assert_str_eq(query.name, "a?test.??");
}
END_TEST

START_TEST(a_query_that_is_short_or_compressed_is_refused_and_a_reply_is_ignored)
{
    struct dns_query query;
    ck_assert_int_eq(PARSE(&query, QUERY("\1a\0\0\1\0")), DNS_MALFORMED);
    ck_assert_int_eq(PARSE(&query, QUERY("\xc0\x0c\0\1\0\1")), DNS_MALFORMED);
    ck_assert_int_eq(PARSE(&query, QUERY("\1a\0\0\1\0\3")), DNS_UNSUPPORTED);
    ck_assert_int_eq(PARSE(&query, "\x12\x34\x81\0\0\1\0\0\0\0\0\0\1a\0\0\1\0\1"), -EINVAL);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_response_loses_the_headers_that_connection_names_but_not_its_framing);
    tcase_add_test(tests, a_request_to_a_hosts_own_port_cannot_name_another_host);
    tcase_add_test(tests, a_label_with_a_dot_or_a_nul_does_not_pass_for_another_name);
    tcase_add_test(tests, a_query_that_is_short_or_compressed_is_refused_and_a_reply_is_ignored);
    tcase_add_test(tests, a_request_may_have_many_headers_and_a_chunked_body);
    tcase_add_test(tests, a_malformed_header_is_refused_in_a_request);
    tcase_add_test(tests, a_folded_header_is_kept_in_a_response);
}
