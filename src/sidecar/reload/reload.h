/* Putting a policy in force, in the daemon and here. */
#pragma once

#include "sidecar/request.h"

/* Loads the policy, or takes over the one in force. */
must_check int reload_start(struct error *err);

/*
 * Loads the policy and puts it in force; with `if_changed`, only if its files changed. A failure
 * changes nothing. Sandboxes that hold a file which cannot be revoked are stopped. `done` gets the
 * error, or NULL and an array (borrowed) of all holders:
 *     {"session","path","pid","inode","host_inode","stopped"}
 * It may be called before this returns.
 */
void reload_policy(bool if_changed,
                   void (*done)(void *context, json_t *holders, const struct error *err),
                   void *context);
/* Applies a changed policy, and then calls `handle` as if it were the request's handler. */
void request_after_reload(struct request *request,
                          int (*handle)(struct request *request, struct error *err));
