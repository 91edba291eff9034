/* Starting and ending a session's runs. Each call needs the registry's lock, and takes the
 * session's. */
#pragma once

#include "daemon/admin/session.h"

must_check int session_put_run(struct session *session, const struct daemon_run *settings,
                               struct error *err);
void session_drop_run(struct session *session, const char *name);
/* Takes the session out of the registry, closes its sources and drops the registry's reference. */
void session_remove(struct session *session);
/* These two are daemon_put_save_dir() and daemon_record_absent(). */
must_check int session_put_save_dir(struct session *session, const char *name, const char *path,
                                    const char *storage, struct error *err);
void session_record_absent(struct session *session, const char *name);
