/* Starting and ending a session's runs. Each call needs the registry's lock, and takes the
 * session's. */
#pragma once

#include "daemon/admin/session.h"

must_check int session_put_run(struct session *session, const struct daemon_run *settings,
                               struct error *err);
void session_drop_run(struct session *session, const char *name);
/* Takes the session out of the registry, closes its sources and drops the registry's reference. */
void session_remove(struct session *session);
