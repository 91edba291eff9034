#include "sandbox/supervisor/network.h"

#include <signal.h>
#include <sys/prctl.h>

#include "proxy/netns.h"
#include "proxy/proxy.h"
#include "sandbox/supervisor/privilege.h"

enum {
    NOBODY = 65534
};

bool network_is_served(const struct sandbox *box)
{
    return box->spec.network == NETWORK_LIST;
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

pid_t network_fork(const int *fds, size_t count)
{
    pid_t parent = getpid(), child = fork();
    if (child == 0 && (close_others(SUPERVISOR_CONTROL + 1, fds, count) < 0 ||
                       (geteuid() == 0 && privilege_become(NOBODY, NOBODY, NULL) < 0) ||
                       prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
                       prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent))
        _exit(EXIT_LAUNCH_FAILED);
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

static int start_proxy(struct sandbox_network *network, const struct sandbox *box,
                       struct error *err)
{
    autoclose int listener = network_listen(network, box, PROXY_PORT, err);
    if (listener < 0)
        return listener;
    if ((network->proxy = network_fork((int[]){listener, network->sockets}, 2)) != 0)
        return network->proxy < 0 ? error_system(err, errno, "cannot start the proxy") : 0;
    struct policy_network list = {NETWORK_LIST, launch_list_strings(&box->spec.hosts)};
    proxy_serve(listener, &list, box->spec.builtin, report_host);
}

int network_start(struct sandbox_network *network, const struct sandbox *box, int namespace,
                  struct error *err)
{
    int result = start_opener(network, namespace, err);
    if (result == 0 && box->spec.network == NETWORK_LIST)
        result = start_proxy(network, box, err);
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
    if (network->proxy > 0)
        kill(network->proxy, SIGKILL);
    if (network->opener > 0)
        kill(network->opener, SIGKILL);
}
