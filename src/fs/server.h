/* The daemon's side of fs/client.h. */
#pragma once

/* Serves the client on `socket`, which it takes over, on a thread of its own. */
void server_accept(int socket);
