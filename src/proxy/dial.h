/* The proxy's outgoing connections. Calls block, and return a socket or a negative errno value. */
#pragma once

#include "proxy/route.h"

/* To the first of the route's checked addresses that answers. */
must_check int dial_route(const struct proxy_route *route, struct error *err);
/*
 * To the host's own proxy, [http://][USER:PASSWORD@]HOST[:PORT][/]. The header line that carries
 * the password goes to `credentials`, and into no message.
 */
must_check int dial_upstream(const char *url, struct buffer *credentials, struct error *err);
