/*
 * Where things lie in a workspace's state folder. Results are the caller's to free; NULL is
 * ENOMEM. A session is named by its id, which is never used twice.
 */
#pragma once

#include <stdint.h>

#define LAYOUT_DAEMON_SOCKET "daemon.sock"
#define LAYOUT_RECOVERED "recovered" /* files that an undone `apply` could not put back */
#define LAYOUT_POLICY_SNAPSHOT "policy.snapshot"
#define LAYOUT_OPEN "open" /* where `sbxfs open` mounts, unless it is given a directory */
#define LAYOUT_STORE "state.db"
#define LAYOUT_CHECKPOINTS "checkpoints" /* in a session's folder */
#define LAYOUT_FORK "review/.fork"       /* there too: the folder of a fork that is being made */

/* sessions/ID/PART: "home", "runs/NAME/inbox", or "" for all that the session stores. */
char *layout_session(const char *workspace, uint64_t session, const char *part);
/* sessions/ID/private/KEY and sessions/ID/draft/KEY, for the mount at `mount_path`. */
char *layout_private(const char *workspace, uint64_t session, const char *mount_path);
char *layout_draft(const char *workspace, uint64_t session, const char *mount_path);
/* The folder in RAM that holds a workspace's memory mounts. */
char *layout_memory(const char *workspace);
/* One memory mount in it. */
char *layout_memory_mount(const char *workspace, const char *mount_path);
