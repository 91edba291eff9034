/*
 * Each client's log of events, which it follows as server-sent events.
 *
 * Events that a follower still has to get are the backlog. Once that is large the log is full, and
 * runners are made to wait. Events that were sent stay for a while, so that a follower can resume.
 */
#pragma once

#include "hub/hub.h"

/* Accepts NULL, which adds nothing. */
void events_add(struct hub_client *client, const json_t *event);
bool events_are_full(const struct hub_client *client);
/* Adds the header x-last-event-id to a response. */
void events_announce_last(struct hub_client *client, struct exchange *exchange);

/* The route /api/v1/events. */
void events_serve(const struct hub_call *call);

void events_tick(struct hub_client *client, int64_t now_ms);
/* Drops the log and ends its followers. */
void events_free(struct hub_client *client);
