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
/* A job, run, hold or mount has ended: go on closing, or close a fresh session that is spent. */
void session_close_if_unused(struct session *session);
/* Whether it is fresh, and nothing but `run` (may be NULL) keeps it. */
bool session_is_disposable(const struct session *session, const struct run *run);
