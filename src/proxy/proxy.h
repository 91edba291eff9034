/*
 * The process that is the only way out of a sandbox with a network list, and the only way in to
 * its published ports. It serves an HTTP proxy, a resolver, and a listener for each listed port.
 */
#pragma once

#include "policy/parse/network.h"
#include "proxy/route.h"

/* A listener of the host, and the sandbox's port to which its clients are led. */
struct proxy_published {
    int listener;
    uint16_t port;
};

/* Listens at the host's port, for IPv4 and any IPv6. Returns how many listeners that makes. */
must_check int published_open(struct port_pair pair, struct proxy_published opened[2]);

struct proxy_settings {
    int sockets;   /* the link of proxy/netns.h */
    uint16_t port; /* of the HTTP proxy; 0 if there is no list, and only ports are published */
    struct in_addr resolver;
    /*
     * Up to `slot_count` proxies serve the namespace. Each has its own addresses for names. The
     * port of a listed address is served by whichever opens it first, for as long as that one
     * lasts.
     */
    unsigned slot, slot_count;
    const struct proxy_published *published;
    size_t published_count;
    const struct port_pair *awaited; /* to be published once the host's port is free */
    size_t awaited_count;
    /* Told, on any thread, of each refusal, and with two NULLs of a host's first admission. */
    route_report_fn *report;
};

/* Opens the sandbox's ports, for the list of route_follow(). The settings must last. */
must_check int proxy_open(const struct proxy_settings *settings, struct error *err);
/*
 * Serves each client on a thread, until `ending` becomes readable. It returns when the refusals
 * so far have been reported, and what the sandbox has sent has been delivered.
 */
void proxy_serve(int ending);
