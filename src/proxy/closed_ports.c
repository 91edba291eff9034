/*
 * Notices connections to ports on which nothing listens. The kernel refuses those by itself, with
 * a reset whose sequence number is 0, and a raw socket gets a copy of that.
 */
#include <linux/filter.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

#include "proxy/internal.h"
#include "proxy/netns.h"

struct refusal_packet {
    struct iphdr ip; /* the kernel gives a reset no options */
    struct tcphdr tcp;
};

int closed_ports_open(void)
{
    static struct sock_filter steps[] = {
        BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, 0), /* the length of the IP header */
        BPF_STMT(BPF_LD | BPF_B | BPF_IND, offsetof(struct tcphdr, th_flags)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TH_RST | TH_ACK, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_IND, offsetof(struct tcphdr, th_seq)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, sizeof(struct refusal_packet)),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    const struct sock_fprog filter = {ARRAY_SIZE(steps), steps};
    const union route_address any = netns_address("0.0.0.0", 0);
    int result = netns_open(proxy_settings->sockets, NETNS_RAW, &any);
    if (result < 0)
        return result;
    autoclose int fd = result;
    if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) < 0)
        return -errno;
    return steal_fd(&fd);
}

bool closed_ports_read(int fd)
{
    struct refusal_packet packet;
    ssize_t got = recv(fd, &packet, sizeof packet, MSG_DONTWAIT);
    if (got == sizeof packet)
        listeners_explain_closed(
            &(union route_address){.v4 = {AF_INET, packet.tcp.th_sport, {packet.ip.saddr}}});
    return got >= 0;
}
