#include "proxy/stand_in.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "policy/parse/network.h"
#include "proxy/netns.h"

/* 127.128.0.0/10, which leaves the low addresses to the job's own servers. */
enum {
    RANGE_START = 0x7f800000,
    RANGE_SIZE = 1 << 22,
};

static struct {
    pthread_mutex_t lock;
    struct stand_in {
        struct stand_in_host name;
        in_addr_t address;
        uint64_t used; /* by `clock`; 0 if it is free */
    } all[STAND_IN_MAX];
    uint64_t clock;
    uint32_t start, size, assigned;
} table = {PTHREAD_MUTEX_INITIALIZER, .start = RANGE_START, .size = RANGE_SIZE};

void stand_in_use_part(unsigned index, unsigned count)
{
    table.size = RANGE_SIZE / count;
    table.start = RANGE_START + index * table.size;
}

static struct stand_in *find_address(in_addr_t address)
{
    for (struct stand_in *each = table.all; each < table.all + STAND_IN_MAX && each->used; each++)
        if (each->address == address)
            return each;
    return NULL;
}

static in_addr_t next_address(void)
{
    for (;;) {
        in_addr_t address = htonl(table.start + table.assigned++ % table.size);
        uint8_t last = (uint8_t)ntohl(address);
        if (last != 0 && last != UINT8_MAX && !find_address(address))
            return address;
    }
}

union route_address stand_in_assign(const char *name, union route_address *forgotten)
{
    *forgotten = (union route_address){0};
    pthread_mutex_lock(&table.lock);
    struct stand_in *found = NULL, *oldest = table.all;
    for (struct stand_in *each = table.all; each < table.all + STAND_IN_MAX && oldest->used; each++)
        if (each->used && strcmp(each->name.text, name) == 0)
            found = each;
        else if (each->used < oldest->used)
            oldest = each;
    if (!found) {
        found = oldest;
        if (found->used)
            forgotten->v4 = (struct sockaddr_in){AF_INET, 0, {found->address}};
        found->address = next_address();
        snprintf(found->name.text, sizeof found->name.text, "%s", name);
    }
    found->used = ++table.clock;
    union route_address address = {.v4 = {AF_INET, 0, {found->address}}};
    pthread_mutex_unlock(&table.lock);
    return address;
}

bool stand_in_covers(const union route_address *address)
{
    return address->any.sa_family == AF_INET &&
           ntohl(address->v4.sin_addr.s_addr) - RANGE_START < RANGE_SIZE;
}

struct stand_in_host stand_in_host(const struct policy_network *network,
                                   const union route_address *address)
{
    struct stand_in_host host;
    snprintf(host.text, sizeof host.text, "%s", route_address_text(address).text);
    uint16_t port = netns_port(address);
    if (stand_in_covers(address)) {
        pthread_mutex_lock(&table.lock);
        struct stand_in *found = find_address(address->v4.sin_addr.s_addr);
        if (found) {
            found->used = ++table.clock;
            host = found->name;
        }
        pthread_mutex_unlock(&table.lock);
    } else if ((strcmp(host.text, "127.0.0.1") == 0 || strcmp(host.text, "::1") == 0) &&
               !network_admits(network, host.text, port) &&
               network_admits(network, "localhost", port)) {
        host = (struct stand_in_host){"localhost"};
    }
    return host;
}
