/* What the files behind proxy/proxy.h share. */
#pragma once

#include "proxy/proxy.h"

enum listener_type {
    LISTENER_PROXY,
    LISTENER_HOST, /* its address stands for a host */
    LISTENER_PUBLISHED,
};

struct listener {
    enum listener_type type;
    union route_address address; /* in the sandbox; of a published port, only the port counts */
    int fd;                      /* negative if it could not be opened */
};

enum {
    LISTENERS_MAX = 4096
};

extern const struct proxy_settings *proxy_settings;

/* connection.c: serves one client of `listener` to the end, and closes it. Any thread may call. */
void connection_serve(const struct listener *listener, int client, int ending);
/* Reports that `list` refuses the host, and tells why. See route_explain(). */
struct route_denial connection_refuse(const struct host_list *list, const char *host, uint16_t port,
                                      const char *unlisted);

/* listeners.c. These are for the main thread. */
const struct listener *listeners_get(size_t *count);
void listeners_add(struct listener listener);
/* Opens the ports of the addresses that the list has, and closes loopback ports that it has lost.
 */
void listeners_follow_list(void);
/*
 * Gives a name its address, with its ports open. -EACCES if the list does not have the name, and
 * -EADDRINUSE, which has been reported, if none of its listed ports can be opened.
 */
must_check int listeners_open_name(const struct host_list *list, const char *name,
                                   struct in_addr *address);
/* The kernel has refused a connection to `address`. If that stands for a host, it explains why. */
void listeners_explain_closed(const union route_address *address);
void listeners_close(void);

/* published.c. These are for the main thread too. */
void published_serve(const struct proxy_published *ports, size_t count);
void published_take_awaited(void);
/* Whether this port of the sandbox is published, or awaited. */
bool published_has(uint16_t port);

/* resolver.c and closed_ports.c: each opens a socket, and handles one packet if there is any. */
must_check int resolver_open(struct error *err);
bool resolver_answer(int fd);
must_check int closed_ports_open(void);
bool closed_ports_read(int fd);
