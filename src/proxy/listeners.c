/*
 * The ports in the sandbox that stand for hosts. A listener admits nothing: each of its clients is
 * checked like a CONNECT. A name's ports are opened only once it is looked up, since each keeps
 * the job's own servers from listening at that port on every address.
 */
#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "policy/parse/network.h"
#include "proxy/internal.h"
#include "proxy/netns.h"
#include "proxy/stand_in.h"

static const uint16_t usual_ports[] = {22, 80, 443};

static struct listener listeners[LISTENERS_MAX];
static size_t listener_count;

const struct listener *listeners_get(size_t *count)
{
    *count = listener_count;
    return listeners;
}

void listeners_add(struct listener listener)
{
    /* A client may be gone again by the time that it is accepted. */
    if (listener.fd >= 0)
        fcntl(listener.fd, F_SETFL, O_NONBLOCK);
    listeners[listener_count++] = listener;
}

static void remove_listener(size_t index)
{
    close_fd(&listeners[index].fd);
    listeners[index] = listeners[--listener_count];
}

void listeners_close(void)
{
    while (listener_count)
        remove_listener(0);
}

static bool is_at(const struct listener *listener, const union route_address *address)
{
    const union route_address *own = &listener->address;
    if (listener->type != LISTENER_HOST || own->any.sa_family != address->any.sa_family)
        return false;
    return own->any.sa_family == AF_INET
               ? own->v4.sin_addr.s_addr == address->v4.sin_addr.s_addr
               : IN6_ARE_ADDR_EQUAL(&own->v6.sin6_addr, &address->v6.sin6_addr);
}

static bool is_own_loopback(const union route_address *address)
{
    return netns_is_loopback(address) && !stand_in_covers(address);
}

static void report_unopened(const char *host, uint16_t port, int cause)
{
    struct error err;
    error_system(&err, cause, "cannot open this host's port in the sandbox");
    proxy_settings->report(host_entry(host, port).text, err.message,
                           cause == -EADDRINUSE
                               ? "give the sandbox's own server another port, or have it listen "
                                 "on 127.0.0.1 alone; or make the client use $https_proxy"
                               : "make the client use $https_proxy");
}

/* Returns whether the port is open and listed. A failure to open it is reported once. */
static bool open_port(const struct host_list *list, union route_address address, uint16_t port)
{
    address.v4.sin_port = htons(port); /* IPv6 has it at the same place */
    struct stand_in_host host = stand_in_host(&list->network, &address);
    bool is_listed = network_admits(&list->network, host.text, port), is_new = true;
    for (size_t i = listener_count; i--;) {
        if (netns_port(&listeners[i].address) != port || !is_at(&listeners[i], &address))
            continue;
        if (listeners[i].fd >= 0)
            return is_listed;
        remove_listener(i);
        is_new = false;
    }
    /* A published port that led back to the host could lead to itself. */
    int fd = listener_count == LISTENERS_MAX ? -EMFILE
             : is_own_loopback(&address) && published_has(port)
                 ? -EADDRINUSE
                 : netns_open(proxy_settings->sockets, NETNS_LISTENER, &address);
    if (listener_count < LISTENERS_MAX)
        listeners_add((struct listener){LISTENER_HOST, address, fd});
    bool another_serves =
        fd == -EADDRINUSE && proxy_settings->slot_count > 1 && !stand_in_covers(&address);
    /* The kernel may have no IPv6. */
    if (fd < 0 && !another_serves && is_new && is_listed && address.any.sa_family == AF_INET)
        report_unopened(host.text, port, fd);
    return fd >= 0 && is_listed;
}

static bool open_entry(const struct host_list *list, const union route_address *address,
                       uint16_t port)
{
    bool is_open = port && open_port(list, *address, port);
    for (size_t i = 0; !port && i < ARRAY_SIZE(usual_ports); i++)
        is_open |= open_port(list, *address, usual_ports[i]);
    return is_open;
}

/* Listening at one of the others would take a port from more than one host. */
static bool is_one_host(const union route_address *address)
{
    const struct in6_addr *v6 = &address->v6.sin6_addr;
    if (address->any.sa_family == AF_INET6)
        return !IN6_IS_ADDR_UNSPECIFIED(v6) && !IN6_IS_ADDR_V4MAPPED(v6) &&
               !IN6_IS_ADDR_MULTICAST(v6);
    in_addr_t v4 = ntohl(address->v4.sin_addr.s_addr);
    return v4 != INADDR_ANY && v4 < INADDR_UNSPEC_GROUP && !stand_in_covers(address);
}

static void open_address(const struct host_list *list, const char *text, uint16_t port)
{
    const union route_address address = netns_address(text, 0);
    if (is_one_host(&address))
        open_entry(list, &address, port);
}

void listeners_follow_list(void)
{
    autohostlist struct host_list list = {0};
    route_read_list(&list);
    for (size_t i = listener_count; i--;) {
        const union route_address *address = &listeners[i].address;
        if (listeners[i].type == LISTENER_HOST && is_own_loopback(address) &&
            !network_admits(&list.network, stand_in_host(&list.network, address).text,
                            netns_port(address)))
            remove_listener(i);
    }
    for (size_t i = 0; i < list.network.hosts.count; i++) {
        struct host_pattern entry;
        if (host_pattern_parse(list.network.hosts.items[i], &entry, NULL) < 0 || entry.subdomains)
            continue;
        if (entry.is_address) {
            open_address(&list, entry.host, entry.port);
        } else if (strcmp(entry.host, "localhost") == 0) {
            open_address(&list, "127.0.0.1", entry.port);
            open_address(&list, "::1", entry.port);
        }
    }
}

static union route_address assign(const char *name)
{
    union route_address forgotten, address = stand_in_assign(name, &forgotten);
    for (size_t i = listener_count; i--;)
        if (is_at(&listeners[i], &forgotten))
            remove_listener(i);
    return address;
}

int listeners_open_name(const struct host_list *list, const char *name, struct in_addr *address)
{
    union route_address stand_in = {0};
    bool is_open = false;
    for (size_t i = 0; i < list->network.hosts.count; i++) {
        struct host_pattern entry;
        if (host_pattern_parse(list->network.hosts.items[i], &entry, NULL) < 0 ||
            !host_pattern_matches(&entry, name, entry.port))
            continue;
        /* The usual ports are open even if they are not listed, so that a refusal has its name. */
        if (stand_in.any.sa_family == AF_UNSPEC) {
            stand_in = assign(name);
            is_open = open_entry(list, &stand_in, 0);
        }
        is_open |= open_entry(list, &stand_in, entry.port);
    }
    if (stand_in.any.sa_family == AF_UNSPEC)
        return -EACCES;
    *address = stand_in.v4.sin_addr;
    return is_open ? 0 : -EADDRINUSE;
}

void listeners_explain_closed(const union route_address *address)
{
    if (is_own_loopback(address))
        return;
    autohostlist struct host_list list = {0};
    route_read_list(&list);
    struct stand_in_host host = stand_in_host(&list.network, address);
    uint16_t port = netns_port(address);
    struct host_text entry = host_entry(host.text, port);
    if (stand_in_covers(address) && netns_address(host.text, 0).any.sa_family != AF_UNSPEC)
        return;
    if (!network_admits(&list.network, host.text, port)) {
        connection_refuse(&list, host.text, port, "");
    } else if (open_port(&list, *address, port)) {
        autofree char *hint = text_format(
            list.builtin ? "try again, as it is open now; to open it from the start, add --net %s"
                         : "try again, as it is open now; to open it from the start, add \"%s\" "
                           "to `network` in the profile",
            entry.text);
        proxy_settings->report(entry.text,
                               "not open: an entry without a port opens only 22, 80 and 443 to a "
                               "program that does not use the proxy",
                               hint ?: "");
    }
}
