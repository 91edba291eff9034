/*
 * A session's connections to the daemon: bare mounts, and the views that sandboxes bind from. There
 * is one view for each mount namespace that starts sandboxes. The sidecar mounts its own, and
 * `sbxfs run` mounts any other.
 */
#pragma once

#include "sidecar/session/session.h"

must_check int views_load(struct error *err);
/* The name of its view in that mount namespace, or NULL. */
const char *view_name(const struct session *session, uint64_t namespace);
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
size_t views_count_bare(const struct session *session);

/*
 * Gives `done` the directory where the session's DAEMON_VIEW_SANDBOX is mounted, or an error;
 * perhaps before this returns. Only a worker may touch it. After success, free the name and call
 * session_release_view() once.
 */
void session_acquire_view(struct session *session,
                          void (*done)(void *context, char *view, const struct error *err),
                          void *context);
void session_release_view(struct session *session);
/* Unless a job is running, drops its sandboxes' mount now. Otherwise idleness does that. */
void session_drop_unused_views(struct session *session);
