/* The name that the resolver judges must be the one that was asked, and its reply must be sound. */
#include <string.h>
#include <strings.h>

#include "policy/parse/network.h"
#include "proxy/dns.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    HEADER_SIZE = 12,
    RECORD_SIZE = 16,
};

/* A name that a list admits has one spelling in a message, apart from letter case. */
static void check_admitted(const struct dns_query *query)
{
    const struct policy_network list = {NETWORK_LIST, {(const char *[]){"*.a.test", "b.test"}, 2}};
    if (!network_admits(&list, query->name, 80))
        return;
    const uint8_t *label = query->message + HEADER_SIZE;
    for (const char *name = query->name; *name; label += 1 + *label) {
        size_t length = strcspn(name, ".");
        if (*label != length || strncasecmp((const char *)label + 1, name, length) != 0)
            abort();
        name += length + (name[length] == '.');
    }
    if (*label)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct dns_query query, again;
    int code = dns_parse(&query, data, size);
    if (code < 0)
        return 0;
    if (code == DNS_OK)
        check_admitted(&query);
    uint8_t reply[DNS_MESSAGE_MAX];
    size_t length = dns_reply(&query, (enum dns_code)code, &(struct in_addr){1}, reply);
    bool answers = code == DNS_OK && query.type == DNS_TYPE_A;
    if (query.length > size || length != query.length + (answers ? RECORD_SIZE : 0) ||
        query.name[strspn(query.name, "abcdefghijklmnopqrstuvwxyz0123456789-_.?")] ||
        memcmp(reply, data, 2) != 0 || dns_parse(&again, reply, length) != -EINVAL)
        abort();
    reply[2] = data[2];
    if (code == DNS_OK && (dns_parse(&again, reply, length) != DNS_OK ||
                           strcmp(again.name, query.name) != 0 || again.type != query.type))
        abort();
    return 0;
}
