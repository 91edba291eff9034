/* Whether a session may reach a host, and how: one rule for its proxy and for URL attachments. */
#pragma once

#include <netinet/in.h>

#include "ipc/host_list.h"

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
/* Whether the list lets `host` be reached at `address`. "localhost" stands for loopback. */
bool route_allows(const struct policy_network *network, const char *host, uint16_t port,
                  const union route_address *address);
/* "loopback", "link-local" or "private" for the text of such an address; NULL for anything else. */
const char *route_scope(const char *address);
/* Whether the value of $no_proxy covers `host`. */
bool route_is_exempt(const char *no_proxy, const char *host, uint16_t port);

/* live_list.c: the list of a proxy's process, which can change. Any thread may call these. */

/* Told, on any thread, of a refusal. The arguments are those of a struct route_denial. */
typedef void route_report_fn(const char *target, const char *reason, const char *hint);

/*
 * Call it once, before the process gives up root, and close none of its descriptors afterwards.
 * `tmp` is the run's temporary directory. If that is NULL or has no list, the list is `hosts` for
 * good, and they must last. `report_cut` is told of each connection that route_hold() cuts.
 */
void route_follow(const char *tmp, struct policy_strings hosts, bool builtin,
                  route_report_fn *report_cut);
/* A signalfd that is readable once the list has been replaced; -1 if the kernel cannot tell. */
int route_list_changes(void);
/* The list as it is now, for one query or connection: `autohostlist struct host_list l = {0}`. */
void route_read_list(struct host_list *list);

/* Report all three as they are. The sidecar makes a question of `target`, or keeps it quiet. */
struct route_denial {
    char target[320];
    char reason[768];
    char hint[512]; /* may be "" */
};
/*
 * Why `list` refuses `host`. The port is 0 for a name that is only looked up. `unlisted` is that
 * of the proxy_route which route_find() refused, or "".
 */
void route_explain(const struct host_list *list, const char *host, uint16_t port,
                   const char *unlisted, struct route_denial *denial);

struct route_hold;
/*
 * Watches a connection that route_find() admitted. Within a second of its host losing its place in
 * the list, both sockets are reset. NULL is a lack of memory or threads: then do not relay.
 */
struct route_hold *route_hold(const char *host, uint16_t port, const struct proxy_route *route,
                              int client, int server);
/* Call it before closing the sockets. Accepts NULL. */
void route_release(struct route_hold *hold);
