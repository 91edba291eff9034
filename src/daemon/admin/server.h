/* The daemon's side of ipc/daemon_client.h. */
#pragma once

/* Serves the client on `socket`, which it takes over, on a thread of its own. */
void server_accept(int socket);
