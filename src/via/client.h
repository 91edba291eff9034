/* One connection from the sandbox: its requests go upstream one after the other. */
#pragma once

#include "via/upstream.h"

/* Returns when the connection has ended, and closes `fd`. Each needs a thread of its own. */
void via_client_serve(int fd, const char *credential, const struct upstream *upstream);
