/* The host's listeners of published ports. */
#include "proxy/internal.h"
#include "proxy/netns.h"

static int listen_at(const char *loopback, uint16_t port)
{
    const union route_address address = netns_address(loopback, port);
    autoclose int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &address.any, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
        return -errno;
    return steal_fd(&fd);
}

/* Both or neither, or else "localhost" would lead some clients to another server. */
int published_open(struct port_pair pair, struct proxy_published opened[2])
{
    int result = listen_at("127.0.0.1", pair.host);
    if (result < 0)
        return result;
    autoclose int v4 = result;
    int v6 = listen_at("::1", pair.host);
    if (v6 < 0 && v6 != -EAFNOSUPPORT && v6 != -EADDRNOTAVAIL)
        return v6;
    opened[0] = (struct proxy_published){steal_fd(&v4), pair.inside};
    if (v6 < 0)
        return 1;
    opened[1] = (struct proxy_published){v6, pair.inside};
    return 2;
}

void published_serve(const struct proxy_published *ports, size_t count)
{
    for (size_t i = 0; i < count; i++)
        listeners_add((struct listener){
            LISTENER_PUBLISHED, netns_address("127.0.0.1", ports[i].port), ports[i].listener});
}

void published_take_awaited(void)
{
    static bool is_open[PUBLISH_MAX];
    for (size_t i = 0; i < proxy_settings->awaited_count; i++) {
        struct proxy_published opened[2];
        size_t used;
        listeners_get(&used);
        if (is_open[i] || used + ARRAY_SIZE(opened) > LISTENERS_MAX)
            continue;
        int count = published_open(proxy_settings->awaited[i], opened);
        is_open[i] = count > 0;
        if (is_open[i])
            published_serve(opened, (size_t)count);
    }
}

bool published_has(uint16_t port)
{
    for (size_t i = 0; i < proxy_settings->published_count; i++)
        if (proxy_settings->published[i].port == port)
            return true;
    for (size_t i = 0; i < proxy_settings->awaited_count; i++)
        if (proxy_settings->awaited[i].inside == port)
            return true;
    return false;
}
