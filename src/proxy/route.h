/* Whether a session may reach a host, and how: one rule for its proxy and for URL attachments. */
#pragma once

#include <netinet/in.h>

#include "policy/policy.h"

enum {
    ROUTE_ADDRESSES_MAX = 16
};

union route_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct proxy_route {
    /* The value of the host's own proxy variable, if that applies: then connect through it. */
    const char *upstream;
    /* Otherwise connect to one of these, which have been checked, and never look the name up. */
    union route_address addresses[ROUTE_ADDRESSES_MAX];
    size_t count;
    char unlisted[INET6_ADDRSTRLEN]; /* the address for which route_find() refused, if any */
};

/*
 * Checks the list and resolves `host` (a name, or an address with or without brackets), which may
 * take long. Under a list, a loopback, private or link-local address is left out unless the list
 * has it too. `tunnel` picks $https_proxy rather than $http_proxy. A refusal is -EACCES, and its
 * message is a denial's reason. Any thread may call.
 */
must_check int route_find(const struct policy_network *network, const char *host, uint16_t port,
                          bool tunnel, struct proxy_route *route, struct error *err);

/* Adds every address of `host` to `route`, unchecked: for hosts that the owner chose. */
must_check int route_resolve(const char *host, uint16_t port, struct proxy_route *route,
                             struct error *err);

struct route_text {
    char text[INET6_ADDRSTRLEN];
};
struct route_text route_address_text(const union route_address *address);

/* Whether it is none of loopback, private, link-local, multicast or reserved. */
bool route_is_public(const union route_address *address);
/* Whether the value of $no_proxy covers `host`. */
bool route_is_exempt(const char *no_proxy, const char *host, uint16_t port);
