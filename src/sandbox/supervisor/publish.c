#include "sandbox/supervisor/publish.h"

#include <string.h>

#include "proxy/netns.h"
#include "sandbox/credentials.h"
#include "sandbox/supervisor/via.h"

static bool is_hosts_port(const struct launch_spec *spec, uint16_t port)
{
    for (size_t i = 0; spec->network == NETWORK_LIST && i < spec->hosts.count; i++) {
        struct host_pattern entry;
        if (host_pattern_parse(spec->hosts.items[i], &entry, NULL) == 0 && entry.port == port &&
            !entry.subdomains && text_has_word("localhost 127.0.0.1 ::1", entry.host))
            return true;
    }
    return false;
}

/* Through one of these, every user of the host would have the sandbox's keys or its hosts. */
static bool is_sbxfs_port(const struct launch_spec *spec, uint16_t port)
{
    size_t slots = spec->shares_network ? NETWORK_SLOTS : 1;
    bool is_proxy = port >= PROXY_PORT && port < PROXY_PORT + slots;
    bool is_via = port >= VIA_FIRST_PORT && port < VIA_FIRST_PORT + slots * CREDENTIAL_VIA_MAX &&
                  (size_t)(port - VIA_FIRST_PORT) % CREDENTIAL_VIA_MAX < via_port_count(spec);
    return (is_proxy && spec->network == NETWORK_LIST) || is_via;
}

static int check_pair(const struct launch_spec *spec, struct port_pair pair, struct error *err)
{
    if (spec->network == NETWORK_HOST && pair.host != pair.inside)
        return error_set(err, EINVAL,
                         "cannot publish port %u as %u: with the host's network, a server is at "
                         "its own port",
                         pair.inside, pair.host);
    if (is_sbxfs_port(spec, pair.inside))
        return error_set(err, EINVAL, "cannot publish port %u: sbxfs itself listens there",
                         pair.inside);
    if (is_hosts_port(spec, pair.inside))
        return error_set(err, EINVAL,
                         "cannot publish port %u: the network list puts the host's own port %u "
                         "there",
                         pair.inside, pair.inside);
    return 0;
}

/* Returns how many different pairs there are. */
static int read_pairs(const struct launch_spec *spec, struct port_pair *pairs, struct error *err)
{
    int count = 0;
    for (size_t i = 0; i < spec->publish.count; i++) {
        struct port_pair pair;
        int at = 0;
        if (port_pair_parse(spec->publish.items[i], &pair, err) < 0 ||
            check_pair(spec, pair, err) < 0)
            return -EINVAL;
        while (at < count && pairs[at].host != pair.host)
            at++;
        if (at < count && pairs[at].inside != pair.inside)
            return error_set(err, EINVAL, "cannot publish both port %u and port %u as %u",
                             pairs[at].inside, pair.inside, pair.host);
        if (at == PUBLISH_MAX)
            return error_set(err, E2BIG, "cannot publish more than %d ports", PUBLISH_MAX);
        if (at == count)
            pairs[count++] = pair;
    }
    return count;
}

static void go_without(struct published_ports *ports, const struct launch_spec *spec,
                       struct port_pair pair, route_report_fn *report_taken)
{
    char target[64];
    snprintf(target, sizeof target, "from the host's port %u", pair.host);
    if (spec->shares_network)
        ports->awaited[ports->awaited_count++] = pair;
    if (spec->shares_network == NETWORK_FIRST)
        report_taken(target, "not published at first: the port was taken",
                     "end what has the port; this command gets it as soon as it is free");
    else if (spec->shares_network == NETWORK_UNSHARED)
        report_taken(target, "not published for this command: the port is taken",
                     "if this command is the server, end what has the port and start it again");
}

int publish_open(struct published_ports *ports, struct sandbox *box, route_report_fn *report_taken,
                 struct error *err)
{
    struct port_pair pairs[PUBLISH_MAX];
    int count = read_pairs(&box->spec, pairs, err);
    for (int i = 0; i < count && box->spec.network != NETWORK_HOST; i++) {
        int result = published_open(pairs[i], ports->items + ports->count);
        if (result >= 0) {
            ports->count += (size_t)result;
        } else if (result == -EADDRINUSE && !box->for_owner) {
            go_without(ports, &box->spec, pairs[i], report_taken);
        } else {
            return error_set(err, result,
                             "cannot publish port %u at the host's port %u: %s; choose another, as "
                             "in HOSTPORT:%u",
                             pairs[i].inside, pairs[i].host, strerror(-result), pairs[i].inside);
        }
    }
    if (box->spec.leaves_ports)
        publish_close(ports);
    if (!ports->count && !ports->awaited_count)
        launch_list_clear(&box->spec.publish);
    return count < 0 ? count : 0;
}

int publish_allow_low_ports(const struct published_ports *ports, int link, struct error *err)
{
    uint16_t lowest = IPPORT_RESERVED;
    for (size_t i = 0; i < ports->count; i++)
        lowest = ports->items[i].port < lowest ? ports->items[i].port : lowest;
    for (size_t i = 0; i < ports->awaited_count; i++)
        lowest = ports->awaited[i].inside < lowest ? ports->awaited[i].inside : lowest;
    if (lowest == IPPORT_RESERVED)
        return 0;
    const union route_address any = netns_address("0.0.0.0", 0);
    autoclose int setting = netns_open(link, NETNS_PORT_SETTING, &any);
    if (setting < 0 || dprintf(setting, "%u", lowest) < 0)
        return error_system(err, setting < 0 ? setting : errno,
                            "cannot let the command listen at port %u, which is below 1024",
                            lowest);
    return 0;
}

void publish_close(struct published_ports *ports)
{
    while (ports->count)
        close_fd(&ports->items[--ports->count].listener);
}
