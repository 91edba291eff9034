/* The sandbox's name server. It answers from the network list alone, and asks nobody. */
#include <string.h>

#include "base/text.h"
#include "proxy/dns.h"
#include "proxy/internal.h"
#include "proxy/netns.h"

enum {
    DNS_PORT = 53
};

int resolver_open(struct error *err)
{
    const union route_address address = {
        .v4 = {AF_INET, htons(DNS_PORT), proxy_settings->resolver}};
    int fd = netns_open(proxy_settings->sockets, NETNS_DATAGRAM, &address);
    return fd < 0 ? error_system(err, fd, "cannot open the resolver's port in the sandbox") : fd;
}

/* One lookup asks for both IPv4 and IPv6 addresses, and is one denial. */
static bool completes_lookup(const struct dns_query *query)
{
    static struct dns_query last;
    bool completes = last.type != query->type && strcmp(last.name, query->name) == 0;
    last = completes ? (struct dns_query){0} : *query;
    return completes;
}

/* No entry could admit these, so they are not denials. */
static bool names_no_host(const char *name)
{
    return !*name || text_ends_with(name, ".in-addr.arpa") || text_ends_with(name, ".ip6.arpa") ||
           netns_address(name, 0).any.sa_family != AF_UNSPEC;
}

static enum dns_code look_up(const struct dns_query *query, struct in_addr *address)
{
    address->s_addr = htonl(INADDR_LOOPBACK);
    if (strcmp(query->name, "localhost") == 0)
        return DNS_OK;
    if (names_no_host(query->name))
        return DNS_NO_NAME;
    autohostlist struct host_list list = {0};
    route_read_list(&list);
    int result = listeners_open_name(&list, query->name, address);
    if (result != -EACCES)
        return result < 0 ? DNS_FAILED : DNS_OK;
    if (text_ends_with(query->name, ".localhost"))
        return DNS_OK;
    if (!completes_lookup(query))
        connection_refuse(&list, query->name, 0, "");
    return DNS_NO_NAME;
}

bool resolver_answer(int fd)
{
    uint8_t message[DNS_MESSAGE_MAX], reply[DNS_MESSAGE_MAX];
    union route_address client;
    socklen_t size = sizeof client;
    ssize_t got = recvfrom(fd, message, sizeof message, MSG_DONTWAIT, &client.any, &size);
    if (got < 0)
        return false;
    struct dns_query query;
    struct in_addr address = {0};
    int code = dns_parse(&query, message, (size_t)got);
    if (code == DNS_OK)
        code = (int)look_up(&query, &address);
    if (code >= 0)
        sendto(fd, reply, dns_reply(&query, (enum dns_code)code, &address, reply), MSG_DONTWAIT,
               &client.any, size);
    return true;
}
