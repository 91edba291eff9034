/*
 * Sockets in a sandbox's network namespace, for processes outside it. Only a process that has
 * joined the namespace can make one, and ports below 1024 need a capability there. So a small
 * process does that on request, and neither the proxy nor the command needs any privilege.
 */
#pragma once

#include "proxy/route.h"

enum netns_socket {
    NETNS_LISTENER, /* TCP, listening. An address that is not loopback is first made local. */
    NETNS_DATAGRAM, /* UDP, bound */
    NETNS_CLIENT,   /* TCP, of the address's family, and not yet connected */
    NETNS_RAW,      /* gets a copy of each TCP packet of the address's family */
    /* No socket: the kernel's setting of the lowest port that needs no capability, to write to. */
    NETNS_PORT_SETTING,
};

/*
 * Moves this process, which has one thread, to a new namespace with only a loopback, and returns
 * its descriptor. For an ordinary user it belongs to a new user namespace. A sandbox's own user
 * namespace is a child of that one, and so gives no capability over the network.
 */
must_check int netns_create(void);
/* Moves this process, which has one thread. An ordinary user also enters its user namespace. */
must_check int netns_join(int namespace);

/* Joins `namespace`, and answers on `link`, a SOCK_SEQPACKET, until its other end is closed. */
_Noreturn void netns_serve(int link, int namespace);
/*
 * Asks through that other end, and returns a blocking socket or a negative errno value. Any thread
 * may call, but only one process at a time.
 */
must_check int netns_open(int link, enum netns_socket type, const union route_address *address);

/* `text` is an IPv4 or IPv6 address without brackets. Otherwise the family is AF_UNSPEC. */
union route_address netns_address(const char *text, uint16_t port);
uint16_t netns_port(const union route_address *address);
bool netns_is_loopback(const union route_address *address);
