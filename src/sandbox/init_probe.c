/* `sbxfs-init --probe NAMESPACE`: the inner half of sandbox_probe(). */
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/number.h"
#include "base/socket.h"
#include "sandbox/protocol.h"

/* Some kernel modules put an interface in every new namespace, but leave it down. */
static bool has_only_loopback(int fd)
{
    struct if_nameindex *names = if_nameindex();
    bool only = names;
    for (const struct if_nameindex *each = names; only && each->if_name; each++) {
        struct ifreq request = {0};
        strncpy(request.ifr_name, each->if_name, sizeof request.ifr_name - 1);
        only = ioctl(fd, SIOCGIFFLAGS, &request) == 0 &&
               (request.ifr_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP;
    }
    if (names)
        if_freenameindex(names);
    return only;
}

int init_probe(const char *host_namespace)
{
    static const char request[] = "CONNECT probe.invalid:443 HTTP/1.1\r\n\r\n";
    static const char refusal[] = "HTTP/1.1 403";
    autoclose int fd = socket(AF_INET, SOCK_STREAM, 0);
    struct stat own;
    uint64_t host;
    if (number_parse(host_namespace, 10, UINT64_MAX, &host) < 0 ||
        stat("/proc/self/ns/net", &own) < 0 || own.st_ino == host || !has_only_loopback(fd))
        return PROBE_NOT_ISOLATED;
    struct sockaddr_in address = proxy_address();
    char reply[sizeof refusal] = "";
    bool refused = connect(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                   socket_send(fd, request, strlen(request), -1) == 0 &&
                   recv(fd, reply, strlen(refusal), MSG_WAITALL) > 0 && strcmp(reply, refusal) == 0;
    return refused ? 0 : PROBE_NO_PROXY;
}
