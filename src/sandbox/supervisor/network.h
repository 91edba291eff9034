/*
 * The processes that serve a sandbox's network from outside. They start once the sandbox stands,
 * and the command waits for them. A sandbox that needs none has none.
 */
#pragma once

#include "sandbox/supervisor/publish.h"

/* Start from SANDBOX_NETWORK_INIT. */
struct sandbox_network {
    pid_t opener, proxy;
    int sockets; /* the link of proxy/netns.h, until the proxy has it */
    int proxy_link;
    struct published_ports published;
};
#define SANDBOX_NETWORK_INIT                                                                       \
    {                                                                                              \
        .sockets = -1, .proxy_link = -1                                                            \
    }

/* The other end of launch_make_network(). This process is then fit for nothing else. */
must_check int network_send_new(int link);
/* Where the sandbox has its HTTP proxy and its resolver, if it has a network list. */
uint16_t network_proxy_port(const struct sandbox *box);
struct in_addr network_resolver(const struct sandbox *box);

/* Before the sandbox is built: takes the host's ports that are to be published. */
must_check int network_prepare(struct sandbox_network *network, struct sandbox *box,
                               struct error *err);
/* Whether sbxfs-init is to send its network namespace, and wait for network_start(). */
bool network_is_served(const struct sandbox *box);
/* Call it before there are threads. `namespace` stays the caller's. */
must_check int network_start(struct sandbox_network *network, const struct sandbox *box,
                             int namespace, struct error *err);
/*
 * For the steps of network_start() that precede the proxy: a blocking socket that listens at
 * 127.0.0.1:`port` of the sandbox, with or without a list; or a negative errno value.
 */
must_check int network_listen(const struct sandbox_network *network, const struct sandbox *box,
                              uint16_t port, struct error *err);
/*
 * Like fork(), for a process that reads what the command sends. The child is never root's, and
 * dies with this process. It keeps SUPERVISOR_CONTROL and `fds`, and no descriptor above those.
 */
pid_t network_fork(const int *fds, size_t count);

/* To be told of each child that has ended. Returns why the sandbox cannot go on, or NULL. */
const char *network_child_ended(struct sandbox_network *network, pid_t pid);
/* Gives the proxy a moment to deliver what it has, kills the processes, and leaves them to be
 * reaped. */
void network_stop(struct sandbox_network *network);
