/*
 * Questions about hosts. No name is sent to a name server before the owner has approved it, so a
 * question has an address only if /etc/hosts gives one, or if the name was admitted and the proxy
 * then found it at an address that is not public. An approval gives no other such address.
 */
#pragma once

#include "sidecar/approval/questions.h"

/* Gives a name without an address the one that /etc/hosts has for it, if that is not public. */
void hosts_add_known_address(struct host_request *request);
/* The question that a job means when it asks for this, or NULL. */
struct question *hosts_find_question(const struct session *session,
                                     const struct host_request *request);
/* An approval that would go on admitting what `question` is about if that were rejected. */
const struct question *hosts_approved_wider(const struct question *question);
/* Rejects the approved questions that are about a part of what `question` is about. */
must_check int hosts_reject_narrower(const struct question *question, struct error *err);
