/*
 * A runner's presence: its greeting, its held poll, and the epoch by which old messages are
 * refused.
 *
 * A greeting must name the current epoch, and starts the next. So a delayed or repeated greeting
 * of a dead process changes nothing, and of two live processes only the later one is served.
 */
#pragma once

#include "hub/hub.h"

/* Whether the request's version, instance and epoch are the runner's. If not, it is answered. */
bool epoch_check(const struct hub_call *call, bool greets);

/* The route `poll`. It checks the epoch itself, since a greeting is a poll. */
void epoch_serve_poll(const struct hub_call *call);
/* Takes a runner's report of its features and profiles. False if it is malformed. */
bool epoch_set_report(struct hub_runner *runner, json_t *report);

/* Has the event loop answer the held poll if there is something to deliver. */
void epoch_wake(struct hub_runner *runner);
/* Acts on the timers that have expired. */
void epoch_tick(struct hub_runner *runner, int64_t now_ms);
/* Fails its commands and closes its channels. */
void epoch_go_offline(struct hub_runner *runner);
