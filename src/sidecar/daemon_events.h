/* The sidecar's end of the daemon's event stream (ipc/event_stream.h). */
#pragma once

#include "base/error.h"
#include "ipc/event_stream.h"

must_check int daemon_events_start(struct error *err);
/* Queues a EVENT_ANSWER or EVENT_WAKE for the daemon. */
void daemon_events_send(const struct event_frame *frame);
/* Calls `done`, never before this returns, once all that the daemon has seen so far is recorded. */
must_check int daemon_events_flush(void (*done)(void *context), void *context);
/* The same, but if the daemon cannot be asked, it calls `done` at once. */
void daemon_events_after_flush(void (*done)(void *context), void *context);
