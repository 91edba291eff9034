/* The session's side of approvals: raising questions, and waiting for their answers. */
#pragma once

#include "sidecar/approval/questions.h"

/* approval.request */
int asking_request(struct request *request, struct error *err);
/* approval.follow: an event "changed" each time that the pending questions do. It never ends. */
int asking_follow(struct request *request, struct error *err);

/* Turns a LOG_ASKED into a question. */
void asking_recorded(struct session *session, const struct audit_record *record);
/*
 * After an answer or a new policy: drops the pending questions that need no answer any more, and
 * replies to those who wait for one that is no longer pending.
 */
void asking_review(struct session *session);
void asking_session_closed(struct session *session);
