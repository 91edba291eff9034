/*
 * The addresses on a sandbox's loopback that stand for the names that its resolver has answered.
 * No address is used for a second name while the proxy remembers the first. Any thread may call.
 */
#pragma once

#include "proxy/route.h"

enum {
    STAND_IN_MAX = 512
};

/* Before any is assigned: keeps to one of `count` equal parts of the range. */
void stand_in_use_part(unsigned index, unsigned count);
/*
 * The address for `name`, with port 0. To make room, the name that was used longest ago may be
 * forgotten: its address goes to `forgotten`, whose family is otherwise AF_UNSPEC.
 */
union route_address stand_in_assign(const char *name, union route_address *forgotten);
/* Whether it is in the range of these addresses. */
bool stand_in_covers(const union route_address *address);

struct stand_in_host {
    char text[256];
};
/*
 * The host that a client in the sandbox means by `address`: the name for which it stands;
 * "localhost" if the list has that but not the address; or else the address itself.
 */
struct stand_in_host stand_in_host(const struct policy_network *network,
                                   const union route_address *address);
