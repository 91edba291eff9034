/* Facts about other processes, from /proc. */
#pragma once

#include <sys/types.h>

#include "base/cleanup.h"

/* The parent of a process, and its start time, which tells it from later ones with its id. */
must_check int process_inspect(pid_t pid, pid_t *parent, uint64_t *started);
/* The process behind a pidfd; 0 if it has ended or lies outside this PID namespace. */
pid_t process_of(int pidfd);
