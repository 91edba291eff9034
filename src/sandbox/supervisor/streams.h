/*
 * The command's standard streams. Through /proc/self/fd, a descriptor of a host file would let the
 * command reopen that file for any access, and change its mode. So only output pipes, connected
 * Unix sockets and what was made for this command are handed over; anything else is copied through
 * a pipe.
 */
#pragma once

#include "sandbox/supervisor/sandbox.h"

/* Takes over the descriptors that the supervisor was given, and notes them in `config`. */
must_check int streams_prepare(struct sandbox *box, struct init_config *config, struct error *err);
/* Starts a thread for each stream that is copied. */
must_check int streams_start(struct error *err);
/*
 * Delivers the output so far, and leaves the input just after what the command has read. Fails
 * if any output was lost.
 */
must_check int streams_flush(struct error *err);
/* The symptoms in what was copied, or those of the command itself if its errors were not. */
unsigned streams_symptoms(void);
