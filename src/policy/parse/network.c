#include "policy/parse/network.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"

enum {
    LABEL_MAX = 63,
    HOST_MAX = 253,
};

static bool canonical_address(char *host, size_t size)
{
    struct in6_addr address;
    int family = strchr(host, ':') ? AF_INET6 : AF_INET;
    return inet_pton(family, host, &address) == 1 && inet_ntop(family, &address, host, size);
}

/* Resolvers read "127.1" and "0x7f000001" as addresses, so those do not pass as names. */
static bool is_host_name(const char *host)
{
    for (const char *label = host;;) {
        size_t length = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        if (length == 0 || length > LABEL_MAX || *label == '-')
            return false;
        if (label[length] != '.') {
            struct in_addr address;
            return !label[length] && strspn(label, "0123456789") < length &&
                   !inet_aton(host, &address);
        }
        label += length + 1;
    }
}

static bool read_host(const char *text, size_t length, struct host_pattern *out)
{
    bool bracketed = length > 2 && text[0] == '[' && text[length - 1] == ']';
    if (bracketed) {
        text++;
        length -= 2;
    } else if (length > 1 && text[length - 1] == '.') {
        length--;
    }
    if (length > HOST_MAX)
        return false;
    for (size_t i = 0; i < length; i++)
        out->host[i] = (char)tolower((unsigned char)text[i]);
    out->host[length] = '\0';
    out->is_address = canonical_address(out->host, sizeof out->host);
    if (bracketed)
        return out->is_address && strchr(out->host, ':');
    return out->is_address || is_host_name(out->host);
}

int host_pattern_parse(const char *text, struct host_pattern *out, struct error *err)
{
    *out = (struct host_pattern){.subdomains = text_starts_with(text, "*.")};
    const char *host = out->subdomains ? text + 2 : text;
    if (strchr(text, '/'))
        return error_set(err, EINVAL, "bad host \"%s\": give HOST or HOST:PORT, not a URL or range",
                         text);

    const char *colon = strrchr(host, ':');
    if (colon && (*host == '[' ? colon[-1] != ']' : colon != strchr(host, ':')))
        colon = NULL; /* it is part of an IPv6 address */
    if (colon) {
        uint64_t port;
        if (number_parse(colon + 1, 10, UINT16_MAX, &port) < 0 || port == 0)
            return error_set(err, EINVAL, "bad host \"%s\": a port is 1 to 65535", text);
        out->port = (uint16_t)port;
    }
    if (!read_host(host, colon ? (size_t)(colon - host) : strlen(host), out) ||
        (out->subdomains && out->is_address))
        return error_set(err, EINVAL,
                         "bad host \"%s\": expected an ASCII name, *.NAME, an IPv4 address or "
                         "[IPv6], with an optional :PORT",
                         text);
    return 0;
}

bool host_pattern_matches(const struct host_pattern *pattern, const char *host, uint16_t port)
{
    struct host_pattern given;
    if ((pattern->port && pattern->port != port) || !read_host(host, strlen(host), &given) ||
        given.is_address != pattern->is_address)
        return false;
    if (!pattern->subdomains)
        return strcmp(given.host, pattern->host) == 0;
    size_t length = strlen(given.host), tail = strlen(pattern->host);
    return length > tail && given.host[length - tail - 1] == '.' &&
           text_ends_with(given.host, pattern->host);
}

bool network_admits(const struct policy_network *network, const char *host, uint16_t port)
{
    for (size_t i = 0; network->mode == NETWORK_LIST && i < network->hosts.count; i++) {
        struct host_pattern pattern;
        if (host_pattern_parse(network->hosts.items[i], &pattern, NULL) == 0 &&
            host_pattern_matches(&pattern, host, port))
            return true;
    }
    return network->mode == NETWORK_HOST;
}

int port_pair_parse(const char *text, struct port_pair *out, struct error *err)
{
    const char *colon = strchr(text, ':');
    autofree char *first = strndup(text, strcspn(text, ":"));
    uint64_t host, inside;
    if (!first || number_parse(first, 10, UINT16_MAX, &host) < 0 ||
        number_parse(colon ? colon + 1 : text, 10, UINT16_MAX, &inside) < 0 || !host || !inside)
        return error_set(err, EINVAL,
                         "bad port \"%s\": expected PORT or HOSTPORT:PORT, each from 1 to 65535; "
                         "the address is always the host's loopback",
                         text);
    *out = (struct port_pair){(uint16_t)host, (uint16_t)inside};
    return 0;
}
