/* Putting a connection together from its parts, and taking it apart with its last reference. */
#pragma once

#include "daemon/kernel/connection.h"

/* Takes over `fd`. Needs the session registry's lock. The result is counted. */
struct connection *attach_connection(struct session *session, enum daemon_view view, unsigned flags,
                                     int fd, struct error *err);
