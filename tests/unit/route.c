/* Which addresses count as the outside, and which hosts bypass an upstream proxy. No I/O. */
#include "proxy/route.h"

#include <arpa/inet.h>
#include <string.h>

#include "unit/unit.h"

static bool is_public(const char *text)
{
    union route_address address = {.any.sa_family = strchr(text, ':') ? AF_INET6 : AF_INET};
    void *bytes = strchr(text, ':') ? (void *)&address.v6.sin6_addr : &address.v4.sin_addr;
    ck_assert_int_eq(inet_pton(address.any.sa_family, text, bytes), 1);
    return route_is_public(&address);
}

START_TEST(inner_addresses_are_not_public_in_any_spelling)
{
    static const char *const addresses[] = {
        "0.0.0.0",
        "10.255.255.255",
        "100.64.0.1",
        "127.1.2.3",
        "169.254.0.1",
        "172.31.255.255",
        "192.168.0.1",
        "224.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "fd00::1",
        "fe80::1",
        "fec0::1",
        "ff02::1",
        "::ffff:10.0.0.1",
        "64:ff9b::7f00:1",
        "2002:c0a8:1::",
    };
    for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
        ck_assert_msg(!is_public(addresses[i]), "%s", addresses[i]);
}
END_TEST

START_TEST(the_neighbours_of_inner_ranges_are_public)
{
    static const char *const addresses[] = {
        "9.255.255.255", "11.0.0.0",    "100.128.0.0",        "172.15.255.255",     "172.32.0.0",
        "192.169.0.0",   "2001:db8::1", "::ffff:203.0.113.7", "64:ff9b::cb00:7107",
    };
    for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
        ck_assert_msg(is_public(addresses[i]), "%s", addresses[i]);
}
END_TEST

START_TEST(no_proxy_covers_names_below_an_entry_ports_and_ranges)
{
    static const char list[] = "Example.org, .corp.test,ported.test:8080,10.0.0.0/8,::1,,bad/";
    ck_assert(route_is_exempt(list, "example.org", 80));
    ck_assert(route_is_exempt(list, "a.example.org", 80));
    ck_assert(route_is_exempt(list, "corp.test", 80));
    ck_assert(route_is_exempt(list, "ported.test", 8080));
    ck_assert(route_is_exempt(list, "10.2.3.4", 80));
    ck_assert(route_is_exempt(list, "::1", 80));
    ck_assert(route_is_exempt("*", "anything.test", 80));
    ck_assert(!route_is_exempt(list, "badexample.org", 80));
    ck_assert(!route_is_exempt(list, "ported.test", 80));
    ck_assert(!route_is_exempt(list, "11.2.3.4", 80));
    ck_assert(!route_is_exempt("10.0.0.0/x,10.0.0.0/", "11.2.3.4", 80));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, inner_addresses_are_not_public_in_any_spelling);
    tcase_add_test(tests, the_neighbours_of_inner_ranges_are_public);
    tcase_add_test(tests, no_proxy_covers_names_below_an_entry_ports_and_ranges);
}
