/*
 * Starting and stopping a workspace. Its keeper, `sbxfs-keeper`, holds the workspace's lock and the
 * sidecar's listening socket, starts daemon and sidecar, restarts a dead sidecar and cleans up.
 *
 * Whoever starts a keeper takes the lock and makes the socket for it, so a client can connect
 * before any of them runs and never has to poll. A second lock lets one starter in at a time.
 */
#pragma once

#include "ipc/workspace.h"

#define KEEPER_SOCKET "keeper.sock" /* connecting to it stops the workspace */
#define KEEPER_LOG "keeper.log"

enum {
    /* What keeper and sidecar inherit. The daemon holds the lock too. */
    KEEPER_LISTENER_FD = 3,
    KEEPER_LOCK_FD = 4,

    /* The sidecar's exit codes, besides 0 for an end that was asked for or came from idleness. */
    SIDECAR_CANNOT_START = 3,
    SIDECAR_LOST_DAEMON = 4,

    /* In the greeting that the sidecar sends first; it changes with the internal operations. */
    SIDECAR_PROTOCOL = 1,
};

/* A socket connected to the workspace, whose keeper it starts, detached, if there is none. */
must_check int keeper_connect(const struct workspace *workspace, struct error *err);
/* Turns this process into the keeper, which then never idles out. Returns only on failure. */
int keeper_serve(const struct workspace *workspace, struct error *err);
/* Stops the workspace if it runs, waits for that, and cleans up. */
must_check int keeper_stop(const struct workspace *workspace, struct error *err);
/* Returns a descriptor that keeps the workspace from starting; -EALREADY if it is running. */
must_check int keeper_lock_stopped(const struct workspace *workspace, struct error *err);

/*
 * For the holder of the lock, while no daemon runs: removes the sandboxes' mounts and dead bare
 * mounts, and with `memory` the content of the memory mounts.
 */
void keeper_clean(const struct workspace *workspace, bool memory);
