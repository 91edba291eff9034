/*
 * Turns a command's pipes into sockets, on a thread of its own.
 *
 * The loop must never touch those pipes. A process holds a pipe's lock for as long as its splice(2)
 * waits for the other side, and then even a non-blocking read or a close waits with it.
 */
#pragma once

#include "base/cleanup.h"
#include "sidecar/exec/streams.h"

/*
 * Replaces each of the three pipes, which it takes over, with a non-blocking socket; on failure,
 * with -1. Closing a socket closes its pipe, stdin's after what was written. Shutting down an
 * output for writing ends it after what its pipe holds at that time.
 */
must_check int pump_start(int fds[STREAM_COUNT]);
