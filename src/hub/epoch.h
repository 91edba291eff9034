/*
 * A runner's presence: its greeting, its held poll, and the epoch that fences off the past.
 *
 * A greeting must name the current epoch, and starts the next. So a delayed or repeated greeting
 * of a dead process changes nothing, and of two live processes only the later one is served.
 */
#pragma once

#include "hub/hub.h"

/* Whether the request's version, instance and epoch are the runner's. If not, it is answered. */
bool epoch_check(const struct call *call, bool greets);

/* The route `poll`. It checks the epoch itself, since a greeting is a poll. */
void epoch_serve_poll(const struct call *call);
/* Takes a runner's report of its features and profiles. False if it is malformed. */
bool epoch_set_report(struct runner *runner, json_t *report);

/* There may be news for the held poll. It is answered from the event loop. */
void epoch_wake(struct runner *runner);
/* Lets the timers act. */
void epoch_tick(struct runner *runner, int64_t now_ms);
/* Fails its orders and closes its channels. */
void epoch_go_offline(struct runner *runner);
