#include "sandbox/supervisor/network.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/socket.h"
#include "proxy/netns.h"
#include "sandbox/supervisor/privilege.h"
#include "sandbox/supervisor/via.h"

enum {
    NOBODY = 65534,
    DELIVERY_MS = 2000, /* for what the command sent before it ended */
};

bool network_is_served(const struct sandbox *box)
{
    return box->spec.network == NETWORK_LIST || box->spec.publish.count ||
           via_port_count(&box->spec);
}

int network_send_new(int link)
{
    int result = netns_create();
    autoclose int namespace = result < 0 ? -1 : result;
    return socket_send(link, &result, sizeof result, namespace);
}

uint16_t network_proxy_port(const struct sandbox *box)
{
    return (uint16_t)(PROXY_PORT + box->spec.network_slot);
}

/* resolv.conf(5) cannot give a port. */
struct in_addr network_resolver(const struct sandbox *box)
{
    return (struct in_addr){htonl(INADDR_LOOPBACK + (uint32_t)box->spec.network_slot)};
}

/* Closes every descriptor from `first` on, but for `kept`. */
static int close_others(unsigned first, const int *kept, size_t count)
{
    for (;;) {
        unsigned next = ~0U;
        for (size_t i = 0; i < count; i++)
            if ((unsigned)kept[i] >= first && (unsigned)kept[i] < next)
                next = (unsigned)kept[i];
        if (next > first && close_range(first, next - 1, 0) < 0)
            return -errno;
        if (next == ~0U)
            return 0;
        first = next + 1;
    }
}

/* The two halves of network_fork(), between which a child can open what only root can. */
static pid_t fork_with(const int *fds, size_t count)
{
    pid_t child = fork();
    if (child == 0 && close_others(SUPERVISOR_CONTROL + 1, fds, count) < 0)
        _exit(EXIT_LAUNCH_FAILED);
    return child;
}

static void give_up_root(pid_t parent)
{
    if ((geteuid() == 0 && privilege_become(NOBODY, NOBODY, NULL) < 0) ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
        getppid() != parent)
        _exit(EXIT_LAUNCH_FAILED);
}

pid_t network_fork(const int *fds, size_t count)
{
    pid_t parent = getpid(), child = fork_with(fds, count);
    if (child == 0)
        give_up_root(parent);
    return child;
}

/* It keeps its privilege, and so gets nothing that the command has sent. */
static int start_opener(struct sandbox_network *network, int namespace, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(err, errno, "cannot prepare the sandbox's network");
    network->sockets = ends[0];
    autoclose int link = ends[1];
    if ((network->opener = fork()) != 0)
        return network->opener < 0 ? error_system(err, errno, "cannot start the proxy") : 0;
    if (close_others(SUPERVISOR_CONTROL, (int[]){link, namespace}, 2) < 0)
        _exit(EXIT_LAUNCH_FAILED);
    netns_serve(link, namespace);
}

int network_listen(const struct sandbox_network *network, const struct sandbox *box, uint16_t port,
                   struct error *err)
{
    if (box->spec.network == NETWORK_HOST)
        return error_set(err, EINVAL, "with the host's network, a sandbox has no ports of its own");
    const union route_address address = netns_address("127.0.0.1", port);
    int fd = netns_open(network->sockets, NETNS_LISTENER, &address);
    return fd < 0 ? error_system(err, fd, "cannot open port %u in the sandbox", port) : fd;
}

static void report_host(const char *authority, const char *refusal, const char *hint)
{
    struct launch_event event = {.type = refusal ? LAUNCH_REFUSED : LAUNCH_CONNECTED};
    snprintf(event.authority, sizeof event.authority, "%s", authority);
    snprintf(event.message, sizeof event.message, "%s", refusal ? refusal : "");
    snprintf(event.hint, sizeof event.hint, "%s", hint ? hint : "");
    send(SUPERVISOR_CONTROL, &event, sizeof event, MSG_NOSIGNAL);
}

int network_prepare(struct sandbox_network *network, struct sandbox *box, struct error *err)
{
    return publish_open(&network->published, box, report_host, err);
}

/* It sends one struct error on `link`, whose number is 0 if its ports are open. */
static _Noreturn void run_proxy(const struct sandbox_network *network, const struct sandbox *box,
                                int link, pid_t parent)
{
    const struct launch_spec *spec = &box->spec;
    const struct proxy_settings settings = {
        .sockets = network->sockets,
        .port = spec->network == NETWORK_LIST ? network_proxy_port(box) : 0,
        .resolver = network_resolver(box),
        .slot = (unsigned)spec->network_slot,
        .slot_count = spec->shares_network ? NETWORK_SLOTS : 1,
        .published = network->published.items,
        .published_count = network->published.count,
        .awaited = network->published.awaited,
        .awaited_count = network->published.awaited_count,
        .report = report_host,
    };
    route_follow(spec->tmp, launch_list_strings(&spec->hosts), spec->builtin, report_host);
    give_up_root(parent);
    struct error err;
    int result = proxy_open(&settings, &err);
    if (socket_send(link, result < 0 ? &err : &(struct error){0}, sizeof err, -1) == 0 && !result)
        proxy_serve(link);
    _exit(0);
}

static int start_proxy(struct sandbox_network *network, const struct sandbox *box,
                       struct error *err)
{
    int ends[2], kept[ARRAY_SIZE(network->published.items) + 2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(err, errno, "cannot start the proxy");
    network->proxy_link = ends[0];
    autoclose int link = ends[1];
    size_t count = 0;
    for (; count < network->published.count; count++)
        kept[count] = network->published.items[count].listener;
    kept[count++] = link;
    kept[count++] = network->sockets;
    pid_t parent = getpid();
    if ((network->proxy = fork_with(kept, count)) < 0)
        return error_system(err, errno, "cannot start the proxy");
    if (network->proxy == 0)
        run_proxy(network, box, link, parent);
    close_fd(&link);
    if (socket_receive(network->proxy_link, err, sizeof *err, NULL) != sizeof *err)
        return error_set(err, EIO, "the sandbox's network proxy has died");
    return -err->number;
}

int network_start(struct sandbox_network *network, const struct sandbox *box, int namespace,
                  struct error *err)
{
    int result = start_opener(network, namespace, err) ?: via_start(network, box, err);
    if (result == 0 && (box->spec.network == NETWORK_LIST || box->spec.publish.count))
        result = publish_allow_low_ports(&network->published, network->sockets, err)
                     ?: start_proxy(network, box, err);
    publish_close(&network->published);
    /* Without a proxy, the opener ends here. */
    close_fd(&network->sockets);
    return result;
}

const char *network_child_ended(struct sandbox_network *network, pid_t pid)
{
    if (pid == network->opener)
        network->opener = 0;
    if (pid != network->proxy)
        return NULL;
    network->proxy = 0;
    return "the sandbox's network proxy has died";
}

void network_stop(struct sandbox_network *network)
{
    publish_close(&network->published);
    if (network->proxy > 0) {
        shutdown(network->proxy_link, SHUT_WR);
        poll(&(struct pollfd){network->proxy_link, POLLIN}, 1, DELIVERY_MS);
        kill(network->proxy, SIGKILL);
    }
    if (network->opener > 0)
        kill(network->opener, SIGKILL);
}
