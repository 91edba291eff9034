/* Bringing a session's nodes and open files into line with new rules. */
#pragma once

#include "daemon/admin/session.h"

/*
 * Needs the session's lock for writing. Every request after it gets the new verdicts; the kernel's
 * caches follow by invalidate_wait(). Open files that cannot be revoked are appended to `holders`
 * (ipc/admin_rpc.h), which may be NULL.
 */
void revoke_access(struct session *session, struct buffer *holders);
