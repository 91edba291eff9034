#include "proxy/route.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "policy/parse/network.h"

struct address_range {
    const char *start;
    unsigned bits;
};

static const struct address_range inner_ranges[] = {
    {"0.0.0.0", 8},      {"10.0.0.0", 8},    {"100.64.0.0", 10}, {"127.0.0.0", 8},
    {"169.254.0.0", 16}, {"172.16.0.0", 12}, {"192.0.0.0", 24},  {"192.168.0.0", 16},
    {"198.18.0.0", 15},  {"224.0.0.0", 3},   {"::", 96},         {"64:ff9b:1::", 48},
    {"fc00::", 7},       {"fe80::", 9},      {"ff00::", 8},
};

/* IPv6 ranges that lead to an IPv4 address, which follows the prefix. */
static const struct address_range ipv4_embedding_ranges[] = {
    {"::ffff:0:0", 96}, {"64:ff9b::", 96}, {"2002::", 16}};

static bool in_range(int family, const unsigned char *bytes, const struct address_range *range)
{
    unsigned char start[16];
    unsigned whole = range->bits / 8, rest = range->bits % 8;
    return range->bits <= (family == AF_INET ? 32 : 128) &&
           inet_pton(family, range->start, start) == 1 && memcmp(bytes, start, whole) == 0 &&
           (rest == 0 || (bytes[whole] ^ start[whole]) >> (8 - rest) == 0);
}

static const unsigned char *bytes_of(const union route_address *address)
{
    return address->any.sa_family == AF_INET ? (const unsigned char *)&address->v4.sin_addr
                                             : address->v6.sin6_addr.s6_addr;
}

bool route_is_public(const union route_address *address)
{
    int family = address->any.sa_family;
    const unsigned char *bytes = bytes_of(address);
    for (size_t i = 0; family == AF_INET6 && i < ARRAY_SIZE(ipv4_embedding_ranges); i++) {
        if (in_range(family, bytes, &ipv4_embedding_ranges[i])) {
            family = AF_INET;
            bytes += ipv4_embedding_ranges[i].bits / 8;
        }
    }
    for (size_t i = 0; i < ARRAY_SIZE(inner_ranges); i++)
        if (in_range(family, bytes, &inner_ranges[i]))
            return false;
    return true;
}

struct route_text route_address_text(const union route_address *address)
{
    struct route_text out = {""};
    inet_ntop(address->any.sa_family, bytes_of(address), out.text, sizeof out.text);
    return out;
}

static const char *scope_of(const union route_address *address)
{
    static const struct {
        struct address_range range;
        const char *scope;
    } named[] = {
        {{"127.0.0.0", 8}, "loopback"},
        {{"0.0.0.0", 8}, "loopback"},
        {{"::", 127}, "loopback"},
        {{"::ffff:127.0.0.0", 104}, "loopback"},
        {{"::ffff:0.0.0.0", 104}, "loopback"},
        {{"169.254.0.0", 16}, "link-local"},
        {{"fe80::", 10}, "link-local"},
        {{"::ffff:169.254.0.0", 112}, "link-local"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(named); i++)
        if (in_range(address->any.sa_family, bytes_of(address), &named[i].range))
            return named[i].scope;
    return route_is_public(address) ? NULL : "private";
}

const char *route_scope(const char *address)
{
    union route_address parsed = {.v6.sin6_family = strchr(address, ':') ? AF_INET6 : AF_INET};
    bool is_valid = inet_pton(parsed.any.sa_family, address, (void *)bytes_of(&parsed)) == 1;
    return is_valid ? scope_of(&parsed) : NULL;
}

bool route_allows(const struct policy_network *network, const char *host, uint16_t port,
                  const union route_address *address)
{
    const char *scope = scope_of(address);
    return network_admits(network, host, port) &&
           (!scope || (strcmp(host, "localhost") == 0 && strcmp(scope, "loopback") == 0) ||
            host_list_has_address(network, host, port, route_address_text(address).text));
}

static bool range_covers(char *entry, const char *host)
{
    unsigned char bytes[16];
    int family = strchr(host, ':') ? AF_INET6 : AF_INET;
    char *slash = strchr(entry, '/');
    *slash = '\0';
    int bits = number_parse_int(slash + 1);
    return bits >= 0 && inet_pton(family, host, bytes) == 1 &&
           in_range(family, bytes, &(struct address_range){entry, (unsigned)bits});
}

/* As curl reads it: "*", an address or range, or a name with all the names below it. */
static bool entry_covers(char *entry, const char *host, uint16_t port)
{
    if (strcmp(entry, "*") == 0)
        return true;
    if (strchr(entry, '/'))
        return range_covers(entry, host);
    struct host_pattern pattern;
    if (host_pattern_parse(entry + strspn(entry, "*."), &pattern, NULL) < 0)
        return false;
    if (host_pattern_matches(&pattern, host, port))
        return true;
    pattern.subdomains = !pattern.is_address;
    return host_pattern_matches(&pattern, host, port);
}

bool route_is_exempt(const char *no_proxy, const char *host, uint16_t port)
{
    for (size_t length; *(no_proxy += strspn(no_proxy, ", \t")); no_proxy += length) {
        length = strcspn(no_proxy, ", \t");
        char entry[300];
        snprintf(entry, sizeof entry, "%.*s", (int)length, no_proxy);
        if (entry_covers(entry, host, port))
            return true;
    }
    return false;
}

static const char *variable(const char *lower, const char *upper)
{
    const char *value = getenv(lower);
    if (!value || !*value)
        value = getenv(upper);
    return value && *value ? value : NULL;
}

static const char *upstream_for(const char *host, uint16_t port, bool tunnel)
{
    const char *exempt = variable("no_proxy", "NO_PROXY");
    /* To a proxy, loopback would mean its own machine. */
    if ((exempt && route_is_exempt(exempt, host, port)) || strcmp(host, "localhost") == 0 ||
        strcmp(route_scope(host) ?: "", "loopback") == 0)
        return NULL;
    const char *proxy =
        tunnel ? variable("https_proxy", "HTTPS_PROXY") : variable("http_proxy", "HTTP_PROXY");
    return proxy ? proxy : variable("all_proxy", "ALL_PROXY");
}

int route_resolve(const char *host, uint16_t port, struct proxy_route *route, struct error *err)
{
    char service[8];
    snprintf(service, sizeof service, "%u", port);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    int failure = getaddrinfo(host, service, &hints, &found);
    if (failure)
        return error_set(err, EHOSTUNREACH, "cannot resolve %s: %s", host, gai_strerror(failure));
    for (const struct addrinfo *at = found; at && route->count < ROUTE_ADDRESSES_MAX;
         at = at->ai_next)
        if (at->ai_addrlen <= sizeof(union route_address))
            memcpy(&route->addresses[route->count++], at->ai_addr, at->ai_addrlen);
    freeaddrinfo(found);
    return 0;
}

static int keep_allowed(const struct policy_network *network, const char *host, uint16_t port,
                        struct proxy_route *route, struct error *err)
{
    struct route_text refused = {""};
    size_t found = route->count;
    route->count = 0;
    for (size_t i = 0; i < found; i++) {
        union route_address address = route->addresses[i];
        if (route_allows(network, host, port, &address))
            route->addresses[route->count++] = address;
        else if (!*refused.text)
            refused = route_address_text(&address);
    }
    /* An upstream proxy picks an address by itself, so there all of them must be allowed. */
    if (route->count && !(route->upstream && *refused.text))
        return 0;
    memcpy(route->unlisted, refused.text, sizeof route->unlisted);
    return error_set(err, EACCES,
                     "not allowed: %s is at %s, a loopback, private or link-local address that "
                     "the network list does not have",
                     host, refused.text);
}

int route_find(const struct policy_network *network, const char *host, uint16_t port, bool tunnel,
               struct proxy_route *route, struct error *err)
{
    *route = (struct proxy_route){0};
    if (network->mode == NETWORK_NONE)
        return error_set(err, EACCES, "not allowed: the session has no network");
    if (!network_admits(network, host, port))
        return error_set(err, EACCES, "not allowed: the network list does not have this host");
    char name[256];
    bool bracketed = *host == '[';
    snprintf(name, sizeof name, "%.*s", (int)strcspn(host + bracketed, "]"), host + bracketed);
    route->upstream = upstream_for(name, port, tunnel);
    int result = route_resolve(name, port, route, err);
    /* Behind a proxy it is common that only the proxy can resolve outside names. */
    if (result < 0)
        return route->upstream ? 0 : result;
    return keep_allowed(network, name, port, route, err);
}
