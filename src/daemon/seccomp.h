/* The daemon's seccomp filter, which allows only the system calls that it needs. */
#pragma once

#include "base/error.h"

/*
 * From now on any other call fails with ENOSYS, in every thread and every later child. The process
 * must already have no_new_privs.
 */
must_check int daemon_filter_install(struct error *err);
