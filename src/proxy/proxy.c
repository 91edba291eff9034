/* The main thread: it answers lookups, and gives each client a thread. */
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "proxy/internal.h"
#include "proxy/netns.h"
#include "proxy/stand_in.h"

enum {
    CLIENTS_MAX = 1024,   /* more wait in the listeners' queues */
    LIST_CHECK_MS = 1000, /* for ports that were taken, and changes that came without notice */
    SHORTAGE_MS = 100,
};

enum {
    WATCH_ENDING,
    WATCH_FINISHED,
    WATCH_LIST,
    WATCH_RESOLVER,
    WATCH_CLOSED_PORTS,
    WATCH_LISTENERS,
};

struct proxy_client {
    struct listener listener;
    int fd;
};

const struct proxy_settings *proxy_settings;

static struct {
    int ending, resolver, closed_ports;
    int finished; /* an eventfd that counts the clients that have gone */
    size_t clients;
} proxy = {.resolver = -1, .closed_ports = -1};

int proxy_open(const struct proxy_settings *settings, struct error *err)
{
    proxy_settings = settings;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if ((proxy.finished = eventfd(0, 0)) < 0)
        return error_system(err, errno, "cannot start the proxy");
    if (settings->published_count >= LISTENERS_MAX)
        return error_set(err, E2BIG, "too many ports are published");
    published_serve(settings->published, settings->published_count);
    if (!settings->port)
        return 0;
    stand_in_use_part(settings->slot, settings->slot_count);
    const union route_address address = netns_address("127.0.0.1", settings->port);
    int fd = netns_open(settings->sockets, NETNS_LISTENER, &address);
    if (fd < 0)
        return error_system(err, fd, "cannot open the proxy's port in the sandbox");
    listeners_add((struct listener){LISTENER_PROXY, address, fd});
    if ((proxy.resolver = resolver_open(err)) < 0)
        return proxy.resolver;
    /* Root in a container may lack CAP_NET_RAW. Those refusals then go unexplained. */
    proxy.closed_ports = closed_ports_open();
    listeners_follow_list();
    return 0;
}

static void *serve_client(void *context)
{
    autofree struct proxy_client *client = context;
    connection_serve(&client->listener, client->fd, proxy.ending);
    eventfd_write(proxy.finished, 1);
    return NULL;
}

/* Returns whether there was a client. */
static bool accept_client(const struct listener *listener)
{
    autoclose int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 && (errno == EAGAIN || errno == ECONNABORTED))
        return false;
    struct proxy_client *client = fd < 0 ? NULL : malloc(sizeof *client);
    if (client)
        *client = (struct proxy_client){*listener, fd};
    pthread_t thread;
    if (!client || pthread_create(&thread, NULL, serve_client, client) != 0) {
        /* Out of descriptors or threads: give other clients time to finish. */
        free(client);
        poll(NULL, 0, SHORTAGE_MS);
        return false;
    }
    pthread_detach(thread);
    fd = -1;
    proxy.clients++;
    return true;
}

static void count_finished(void)
{
    eventfd_t count;
    if (eventfd_read(proxy.finished, &count) == 0)
        proxy.clients -= count;
}

/* Returns false once the sandbox is empty. */
static bool serve_once(int wait_ms)
{
    static struct pollfd fds[WATCH_LISTENERS + LISTENERS_MAX];
    fds[WATCH_ENDING] = (struct pollfd){proxy.ending, POLLIN};
    fds[WATCH_FINISHED] = (struct pollfd){proxy.finished, POLLIN};
    fds[WATCH_LIST] = (struct pollfd){route_list_changes(), POLLIN};
    fds[WATCH_RESOLVER] = (struct pollfd){proxy.resolver, POLLIN};
    fds[WATCH_CLOSED_PORTS] = (struct pollfd){proxy.closed_ports, POLLIN};
    size_t count;
    const struct listener *listeners = listeners_get(&count);
    if (proxy.clients >= CLIENTS_MAX)
        count = 0;
    for (size_t i = 0; i < count; i++)
        fds[WATCH_LISTENERS + i] = (struct pollfd){listeners[i].fd, POLLIN};
    if (poll(fds, WATCH_LISTENERS + count, wait_ms) < 0)
        poll(NULL, 0, SHORTAGE_MS);
    /* These come first, since a lookup can change the listeners. */
    for (size_t i = 0; i < count && proxy.clients < CLIENTS_MAX; i++)
        if (fds[WATCH_LISTENERS + i].revents)
            accept_client(&listeners[i]);
    if (fds[WATCH_FINISHED].revents)
        count_finished();
    struct signalfd_siginfo notice;
    if (fds[WATCH_LIST].revents && read(fds[WATCH_LIST].fd, &notice, sizeof notice) > 0 &&
        proxy_settings->port)
        listeners_follow_list();
    if (fds[WATCH_RESOLVER].revents)
        resolver_answer(proxy.resolver);
    if (fds[WATCH_CLOSED_PORTS].revents)
        closed_ports_read(proxy.closed_ports);
    return !fds[WATCH_ENDING].revents;
}

/* A command can connect, write and exit before it has been accepted. */
static void finish(void)
{
    while (resolver_answer(proxy.resolver) || closed_ports_read(proxy.closed_ports))
        continue;
    size_t count;
    const struct listener *listeners = listeners_get(&count);
    for (size_t i = 0; i < count; i++)
        while (listeners[i].type != LISTENER_PUBLISHED && listeners[i].fd >= 0 &&
               proxy.clients < CLIENTS_MAX && accept_client(&listeners[i]))
            continue;
    listeners_close();
    while (proxy.clients)
        count_finished();
}

void proxy_serve(int ending)
{
    proxy.ending = ending;
    bool has_list = proxy_settings->port != 0;
    int64_t checked = clock_monotonic_ms();
    while (serve_once(has_list || proxy_settings->awaited_count ? LIST_CHECK_MS : -1)) {
        if (clock_monotonic_ms() - checked < LIST_CHECK_MS)
            continue;
        published_take_awaited();
        if (has_list)
            listeners_follow_list();
        checked = clock_monotonic_ms();
    }
    finish();
}
