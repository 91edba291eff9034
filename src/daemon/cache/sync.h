/* Admin calls that are done only when the kernel's caches have caught up. Hold no lock. */
#pragma once

#include "daemon/admin/session.h"

/* Waits for what has been posted to the connections of `session`; NULL is every session. */
must_check int sync_caches(const struct session *session, struct error *err);
/*
 * Lays each layer over the snapshot that its pin names now. If one was not, it starts a sweep of
 * the caches with `sweep` added, and does not wait for that.
 */
must_check int sync_pins(struct session *session, unsigned sweep, struct error *err);
/* daemon_sync(), for one session. */
must_check int sync_session(struct session *session, struct error *err);
/* The two halves of daemon_freeze(). */
must_check int sync_freeze(struct session *session, struct error *err);
/* `changed` is as for daemon_thaw_changed(), or NULL. */
must_check int sync_thaw(struct session *session, const struct buffer *changed, struct error *err);
