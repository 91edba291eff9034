/*
 * Boxes: sessions that are found by a reuse key. A box is running from its acquisition until it has
 * been idle for the policy's time; only running boxes count towards the limit.
 */
#pragma once

#include "sidecar/session/session.h"

/* If the session is a box that has stopped, starts it again, or fails with limit_exceeded. */
must_check int boxes_wake(struct request *request, struct session *session, struct error *err);

/* Adds `limit` and `remaining` to the result of `status`. */
void boxes_status(json_t *result);

/* For the group's hooks. */
int boxes_start(struct error *err);
void boxes_used(struct session *session); /* accepts NULL, and sessions that are no box */
void boxes_session_closed(struct session *session);
void boxes_stop_idle(void);
