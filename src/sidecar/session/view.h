/*
 * A session's connections to the daemon: bare mounts, and the views that sandboxes bind from. There
 * is one view for each mount namespace that starts sandboxes. The sidecar mounts its own, and
 * `sbxfs run` mounts any other. The sidecar's namespace may also have a cached view (cached.h).
 */
#pragma once

#include "sandbox/views.h"
#include "sidecar/session/session.h"
#include "sidecar/waiters.h"

must_check int views_load(struct error *err);
/* The name of its view in that mount namespace, or NULL. */
const char *view_name(const struct session *session, uint64_t namespace, bool cached);
/*
 * Serves a mount that the CLI or the mount helper made: a view called `name`, or a bare mount if
 * that is NULL. `flags` are those of daemon_attach().
 */
must_check int view_attach(struct session *session, const char *name, uint64_t namespace,
                           unsigned flags, int fd, struct error *err);
void view_detached(struct session *session, uint64_t connection);
/* Starts the time after which an unused session loses its views. */
void views_start_idle_timer(struct session *session);
/* Cuts off its sandboxes' views; with `bare_too`, every connection. */
void views_drop(struct session *session, bool bare_too);
/*
 * Drops its sandboxes' views if other parts were cached when they were mounted, unless they are in
 * use. Otherwise two connections would know the files of a draft. No command may be running.
 */
void views_drop_outdated(struct session *session);
size_t views_count_bare(const struct session *session);

/*
 * Mounts what is missing, fills `views` and calls `done`, perhaps before this returns. Only a
 * worker may touch the directories. After success, call session_release_views() once.
 */
void session_acquire_views(struct session *session, struct views *views, outcome_fn *done,
                           void *context);
/* It does nothing if `views` is empty. */
void session_release_views(struct session *session, struct views *views);
/* Unless a job is running, drops its sandboxes' mount now. Otherwise idleness does that. */
void session_drop_unused_views(struct session *session);
