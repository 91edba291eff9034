/* The daemon's seccomp filter, which allows only the system calls that it needs. */
#pragma once

#include "base/error.h"

/* The number of a call of Linux 6.6, which older headers lack. Alpha and MIPS go without it. */
#if defined(__alpha__) || defined(__mips__)
#define FCHMODAT2 (-1)
#else
#define FCHMODAT2 452
#endif

/*
 * From now on any other call fails with ENOSYS, in every thread and every later child. The process
 * must already have no_new_privs.
 */
must_check int daemon_filter_install(struct error *err);
