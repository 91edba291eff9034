/*
 * The network namespace of a background command, which the session's later execs join if they have
 * the same network rights. See `shares_network` in sandbox/spec.h.
 */
#pragma once

#include "sandbox/launch.h"
#include "sandbox/plan.h"

struct exec;

/* An exec's part in one. Start from `= {.spare = -1}`. */
struct exec_loopback {
    struct loopback *shared; /* or NULL */
    unsigned slot;
    int spare;            /* a new namespace, in case there is none to join */
    struct error failure; /* why there is no spare */
};

/* For a background command. It may block, so it is work for worker_submit(). */
void loopback_make_spare(struct exec_loopback *loopback);
/*
 * Puts the exec into a background command's namespace, or else into its spare if it is one itself,
 * and says so in `spec` and `io`. The spec must be complete otherwise.
 */
must_check int loopback_join(struct exec *exec, struct launch_spec *spec, struct launch_io *io,
                             struct error *err);
void loopback_leave(struct exec_loopback *loopback);
