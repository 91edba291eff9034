/* Having sbxfs-review pin a session's draft. The daemon takes the pins at its next sync. */
#pragma once

#include "ipc/event_stream.h"
#include "sidecar/session/session.h"

/* `notice`, which may be NULL, is a line for the owner. `err` is NULL after a success. */
typedef void pins_done_fn(void *context, const char *notice, const struct error *err);

/*
 * Before a command, a mount or a sync. With `pin` it pins the draft as --pin does, and otherwise
 * lets one that has pinned itself take in the host's edits. `done` may be called before this
 * returns. Until then `request`, which may be NULL, gets "progress" events with `done` and `total`
 * files.
 */
void pins_prepare(struct session *session, bool pin, struct request *request, pins_done_fn *done,
                  void *context);
/* Answers an EVENT_PIN. */
void pins_take_frame(const struct event_frame *frame);
