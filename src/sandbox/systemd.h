/* Asking systemd, through systemctl and busctl. With `user`, the caller's own manager is asked. */
#pragma once

#include "base/buffer.h"

bool systemd_is_running(void);
/*
 * Appends a NAME=VALUE line for each of the comma-separated `properties` of `unit`, or of the
 * manager itself if that is NULL. Fails if there is no answer.
 */
must_check int systemd_show(bool user, const char *unit, const char *properties,
                            struct buffer *out);
/*
 * Asks for a new scope with Delegate=yes around this process, in `slice`. The process is moved
 * a moment after this returns.
 */
must_check int systemd_start_scope(bool user, const char *name, const char *slice);
