/*
 * Having sbxfs-review carry out the requests about drafts. They all need the workspace's review
 * lock, so one runs at a time, and holds one worker. Those of sessions come after all others.
 */
#pragma once

#include "sidecar/session/session.h"

/*
 * Ends the request, now or later. `session` is NULL only for the owner's draft.undo. It takes over
 * `input`, which is as DRAFT_REQUEST_COMMAND reads it. One that `only_reads` ends with its caller.
 */
must_check int draft_task_add(struct request *request, struct session *session, json_t *input,
                              bool only_reads, struct error *err);
bool draft_task_is_running(void);
/* Whether the one that is running works on `session`, which may be NULL. */
bool draft_task_uses(const struct session *session);
