/* The DNS messages of a sandbox's resolver. Nothing in a query is trusted. No I/O. */
#pragma once

#include <netinet/in.h>

#include "base/error.h"

enum {
    DNS_MESSAGE_MAX = 512, /* every reply fits, so no client needs TCP */
    DNS_TYPE_A = 1,
};

enum dns_code {
    DNS_OK,
    DNS_MALFORMED,
    DNS_FAILED,
    DNS_NO_NAME,
    DNS_UNSUPPORTED,
};

struct dns_query {
    const uint8_t *message;
    size_t length; /* of its header and, if that is sound, its question */
    /* In lower case, without a final dot, and with "?" for each byte that no host name has. */
    char name[256];
    uint16_t type;
};

/* Returns DNS_OK, the code with which to refuse it, or -EINVAL if it gets no reply. */
must_check int dns_parse(struct dns_query *query, const uint8_t *message, size_t length);
/* Returns the reply's length. `address` may be NULL, and only a query of type A gets it. */
size_t dns_reply(const struct dns_query *query, enum dns_code code, const struct in_addr *address,
                 uint8_t reply[static DNS_MESSAGE_MAX]);
