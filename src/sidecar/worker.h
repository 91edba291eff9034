/* Slow work off the loop: copies, hashing, fsync, removal of trees, admin calls that wait. */
#pragma once

#include "ipc/daemon_client.h"

/*
 * Calls `work` on another thread, and then `done` (which may be NULL) on the loop. Threads are made
 * as needed, up to a limit, so work must not wait for other work. It must not touch sessions, runs,
 * requests or sidecar.store, except through store_sync(). If no thread or memory is to be had,
 * both are called before this returns.
 */
void worker_submit(void (*work)(void *context), void (*done)(void *context), void *context);
/* Inside `work`: this thread's own connection to the daemon. */
struct daemon_client *worker_daemon(struct error *err);

/* For the sidecar's main(). Stopping waits for all work, and calls its `done`. */
must_check int workers_start(struct error *err);
bool workers_busy(void);
void workers_stop(void);
