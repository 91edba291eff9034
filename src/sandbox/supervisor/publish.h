/* The host's side of a sandbox's published ports. */
#pragma once

#include "policy/parse/network.h"
#include "proxy/proxy.h"
#include "sandbox/supervisor/sandbox.h"

/* `= {0}` is empty. A port has a listener for IPv4, and one for IPv6 if the host has that. */
struct published_ports {
    struct proxy_published items[2 * PUBLISH_MAX];
    size_t count;
    struct port_pair awaited[PUBLISH_MAX]; /* see struct proxy_settings */
    size_t awaited_count;
};

/*
 * Listens on the host's loopback, and empties the spec's `publish` if that leaves nothing to serve.
 * For the owner's command a port that is taken is an error. The commands of `exec` run side by
 * side, so there `report_taken` is told, and the command goes without the port. One that shares
 * a network awaits the port, and only the first in that network tells.
 */
must_check int publish_open(struct published_ports *ports, struct sandbox *box,
                            route_report_fn *report_taken, struct error *err);
/* Lets the command listen at published ports below 1024. `link` is that of proxy/netns.h. */
must_check int publish_allow_low_ports(const struct published_ports *ports, int link,
                                       struct error *err);
void publish_close(struct published_ports *ports);
