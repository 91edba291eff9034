#include "proxy/netns.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/socket.h"
#include "base/userns.h"

enum {
    LOOPBACK_INDEX = 1 /* in every namespace */
};

struct netns_request {
    enum netns_socket type;
    union route_address address;
};

union route_address netns_address(const char *text, uint16_t port)
{
    union route_address address = {.v6 = {.sin6_port = htons(port)}};
    if (inet_pton(AF_INET, text, &address.v4.sin_addr) == 1)
        address.any.sa_family = AF_INET;
    else if (inet_pton(AF_INET6, text, &address.v6.sin6_addr) == 1)
        address.any.sa_family = AF_INET6;
    return address;
}

uint16_t netns_port(const union route_address *address)
{
    return ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port : address->v6.sin6_port);
}

bool netns_is_loopback(const union route_address *address)
{
    return address->any.sa_family == AF_INET
               ? ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
               : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

int netns_create(void)
{
    int result = geteuid() != 0 ? userns_enter(CLONE_NEWNET) : unshare(CLONE_NEWNET) ? -errno : 0;
    if (result < 0)
        return result;
    /* The kernel gives the interface its addresses when it comes up. */
    autoclose int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0)
        return -errno;
    int namespace = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    return namespace < 0 ? -errno : namespace;
}

/* An ordinary user has every capability in a user namespace that it made, and may join it. */
int netns_join(int namespace)
{
    if (geteuid() != 0) {
        autoclose int owner = ioctl(namespace, NS_GET_USERNS);
        if (owner < 0 || setns(owner, CLONE_NEWUSER) < 0)
            return -errno;
    }
    return setns(namespace, CLONE_NEWNET) < 0 ? -errno : 0;
}

/*
 * A route, since an address on the interface would change what getaddrinfo(3) makes of localhost:
 * with AI_ADDRCONFIG it would leave out the other family.
 */
static int make_local(const union route_address *address)
{
    bool is_v4 = address->any.sa_family == AF_INET;
    size_t size = is_v4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    struct {
        struct nlmsghdr header;
        struct rtmsg route;
        struct rtattr device;
        int index;
        struct rtattr destination;
        char bytes[sizeof(struct in6_addr)];
    } message = {
        .header = {.nlmsg_len = (uint32_t)(sizeof message - sizeof message.bytes + size),
                   .nlmsg_type = RTM_NEWROUTE,
                   .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE},
        .route = {.rtm_family = (unsigned char)address->any.sa_family,
                  .rtm_dst_len = (unsigned char)(8 * size),
                  .rtm_table = RT_TABLE_LOCAL,
                  .rtm_protocol = RTPROT_STATIC,
                  .rtm_scope = RT_SCOPE_HOST,
                  .rtm_type = RTN_LOCAL},
        .device = {RTA_LENGTH(sizeof(int)), RTA_OIF},
        .index = LOOPBACK_INDEX,
        .destination = {(unsigned short)RTA_LENGTH(size), RTA_DST},
    };
    memcpy(message.bytes, is_v4 ? (const void *)&address->v4.sin_addr : &address->v6.sin6_addr,
           size);
    struct {
        struct nlmsghdr header;
        struct nlmsgerr result;
    } reply;
    autoclose int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd < 0 || send(fd, &message, message.header.nlmsg_len, 0) < 0 ||
        recv(fd, &reply, sizeof reply, 0) < 0)
        return -errno;
    return reply.result.error;
}

static int open_listener(const union route_address *address)
{
    int result = netns_is_loopback(address) ? 0 : make_local(address);
    if (result < 0)
        return result;
    autoclose int fd = socket(address->any.sa_family, SOCK_STREAM, 0);
    /* IPv6 does not take a local route for an address that can be bound. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &address->any, sizeof *address) < 0 || listen(fd, SOMAXCONN) < 0)
        return -errno;
    return steal_fd(&fd);
}

static int open_socket(enum netns_socket type, const union route_address *address)
{
    int family = address->any.sa_family;
    if ((family != AF_INET && family != AF_INET6) || type > NETNS_PORT_SETTING)
        return -EINVAL;
    if (type == NETNS_PORT_SETTING) {
        int fd = open("/proc/sys/net/ipv4/ip_unprivileged_port_start", O_WRONLY);
        return fd < 0 ? -errno : fd;
    }
    if (type == NETNS_LISTENER)
        return open_listener(address);
    autoclose int fd = type == NETNS_RAW      ? socket(family, SOCK_RAW, IPPROTO_TCP)
                       : type == NETNS_CLIENT ? socket(family, SOCK_STREAM, 0)
                                              : socket(family, SOCK_DGRAM, 0);
    if (fd < 0 || (type == NETNS_DATAGRAM && bind(fd, &address->any, sizeof *address) < 0))
        return -errno;
    return steal_fd(&fd);
}

_Noreturn void netns_serve(int link, int namespace)
{
    /* If it cannot join, it makes no socket at all: that would be one of the host's network. */
    int joined = netns_join(namespace);
    struct netns_request request;
    while (socket_receive(link, &request, sizeof request, NULL) == sizeof request) {
        int result = joined ?: open_socket(request.type, &request.address);
        autoclose int fd = result < 0 ? -1 : result;
        if (socket_send(link, &result, sizeof result, fd) < 0)
            break;
    }
    _exit(0);
}

int netns_open(int link, enum netns_socket type, const union route_address *address)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const struct netns_request request = {type, *address};
    int result = -EPIPE, fd = -1;
    pthread_mutex_lock(&lock);
    if (socket_send(link, &request, sizeof request, -1) == 0 &&
        socket_receive(link, &result, sizeof result, &fd) != sizeof result)
        result = -EPIPE;
    pthread_mutex_unlock(&lock);
    return result < 0 ? result : fd < 0 ? -EMFILE : fd;
}
