#include "proxy/dial.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <strings.h>

#include "base/base64.h"
#include "http/percent.h"
#include "policy/parse/network.h"

enum {
    STAGGER_MS = 250, /* the head start of one address over the next */
    CONNECT_MS = 30000,
    UPSTREAM_PORT = 1080, /* curl's default */
};

static int start_connect(const union route_address *address)
{
    autoclose int fd =
        socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, &address->any, sizeof *address) < 0 && errno != EINPROGRESS))
        return -errno;
    return steal_fd(&fd);
}

/* Takes the first attempt that has succeeded, and closes those that have failed. */
static int take_connected(struct pollfd *attempts, size_t count, int *cause)
{
    for (size_t i = 0; i < count; i++) {
        int error = 0;
        if (!attempts[i].revents)
            continue;
        getsockopt(attempts[i].fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
        if (error == 0)
            return steal_fd(&attempts[i].fd);
        *cause = error;
        close_fd(&attempts[i].fd);
    }
    return -1;
}

/* Attempts overlap, so that an address that never answers does not hold up one that would. */
int dial_route(const struct proxy_route *route, struct error *err)
{
    struct pollfd attempts[ROUTE_ADDRESSES_MAX];
    size_t count = 0;
    int fd = -1, cause = EHOSTUNREACH;
    while (fd < 0) {
        if (count < route->count) {
            int attempt = start_connect(&route->addresses[count]);
            attempts[count++] = (struct pollfd){attempt, POLLOUT};
            cause = attempt < 0 ? -attempt : cause;
        }
        bool pending = false, more = count < route->count;
        for (size_t i = 0; i < count; i++)
            pending |= attempts[i].fd >= 0;
        if (pending && poll(attempts, count, more ? STAGGER_MS : CONNECT_MS) > 0) {
            fd = take_connected(attempts, count, &cause);
        } else if (!more) {
            cause = pending ? ETIMEDOUT : cause;
            break;
        }
    }
    for (size_t i = 0; i < count; i++)
        close_fd(&attempts[i].fd);
    if (fd < 0)
        return error_system(err, cause, "cannot connect");
    fcntl(fd, F_SETFL, 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

static void add_credentials(const char *text, size_t length, struct buffer *out)
{
    autobuffer struct buffer plain = {0};
    percent_decode(&plain, text, length);
    if (!memchr(text, ':', length))
        buffer_puts(&plain, ":");
    buffer_puts(out, "Proxy-Authorization: Basic ");
    base64_encode(out, plain.data, plain.length);
    buffer_puts(out, "\r\n");
}

int dial_upstream(const char *url, struct buffer *credentials, struct error *err)
{
    if (strncasecmp(url, "http://", strlen("http://")) == 0)
        url += strlen("http://");
    else if (strstr(url, "://"))
        return error_set(err, ENOTSUP, "the host's proxy variable must name an http:// proxy");
    const char *at = strrchr(url, '@');
    if (at) {
        add_credentials(url, (size_t)(at - url), credentials);
        url = at + 1;
    }
    autofree char *authority = strndup(url, strcspn(url, "/"));
    struct host_pattern proxy;
    if (!authority || host_pattern_parse(authority, &proxy, NULL) < 0)
        return error_set(err, EINVAL, "the host's proxy variable is not http://HOST:PORT");

    struct proxy_route route = {0};
    int result = route_resolve(proxy.host, proxy.port ?: UPSTREAM_PORT, &route, err)
                     ?: dial_route(&route, err);
    return result < 0 ? error_set(err, result, "the host's proxy: %s", err->message) : result;
}
