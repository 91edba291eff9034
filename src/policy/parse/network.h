/* The entries of a network list: NAME, *.NAME, IPv4 or [IPv6], each with an optional :PORT. */
#pragma once

#include "policy/policy.h"

struct host_pattern {
    char host[256]; /* lower case, without "*.", brackets or a final dot; an address is canonical */
    bool subdomains; /* "*.": any name below `host`, but not `host` itself */
    bool is_address;
    uint16_t port; /* 0 for any */
};

/* Also fit for a request's authority, if the caller refuses `subdomains`. */
must_check int host_pattern_parse(const char *text, struct host_pattern *out, struct error *err);
/* `host` is a name or an address, with or without brackets. A malformed one matches nothing. */
bool host_pattern_matches(const struct host_pattern *pattern, const char *host, uint16_t port);

/* Whether the mode is `host`, or an entry matches. It resolves no name. */
bool network_admits(const struct policy_network *network, const char *host, uint16_t port);

enum {
    PUBLISH_MAX = 64
};

/* A published port: [HOSTPORT:]PORT. */
struct port_pair {
    uint16_t host, inside;
};
must_check int port_pair_parse(const char *text, struct port_pair *out, struct error *err);
