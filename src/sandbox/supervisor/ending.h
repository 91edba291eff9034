/* How the command ended, and the one report of that to the caller. */
#pragma once

#include <pthread.h>

#include "sandbox/cgroup.h"
#include "sandbox/launch.h"

/* Starts as `= {0}`. */
struct command_ending {
    struct launch_event event;
    unsigned symptoms; /* for `event`, besides those in the output */
    bool decided;
    bool reporting; /* `reporter` has the event and `caller` */
    pthread_t reporter;
    int caller;
};

/* The first outcome counts. Returns whether this was it. */
bool ending_decide(struct command_ending *ending, enum launch_outcome outcome, int exit_code,
                   const char *message);
/* Adds the limits that were hit to the message. `cgroup` may be NULL. */
void ending_note_limits(struct command_ending *ending, const struct cgroup *cgroup);
/* Delivers the command's output and then the report, and closes `caller`, which may be -1. */
void ending_report(struct command_ending *ending, int caller);
/*
 * The same while children remain, on a thread: they can block whoever touches their pipes, and
 * that must not stop their supervision. ending_report() is still to follow.
 */
void ending_report_early(struct command_ending *ending, int caller);
