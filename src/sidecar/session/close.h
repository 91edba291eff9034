/*
 * Closing a session, step by step. Each step that waits comes back through
 * session_close_if_unused(). Once the store says `closing`, a later sidecar finishes the work.
 */
#pragma once

#include "sidecar/session/session.h"

/* Stops its jobs. */
void session_interrupt(struct session *session);
/*
 * Stops its jobs, closes its runs, cuts off its mounts and removes all that it stores. Without
 * `force`, a draft that holds something makes it fail. `done` may be NULL, and may be called before
 * this returns; its `err` is NULL on success.
 */
void session_close(struct session *session, bool force,
                   void (*done)(void *context, const struct error *err), void *context);
/*
 * Call it when a job, a run, a mount or a use of the view has ended. It continues a close that was
 * waiting for that, or starts to close a session that has become disposable.
 */
void session_close_if_unused(struct session *session);
/* Whether it is transient, and nothing but `run` (may be NULL) keeps it. */
bool session_is_disposable(const struct session *session, const struct run *run);
