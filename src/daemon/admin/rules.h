/*
 * Turning a policy and a session's settings into its rules, and putting new rules in force.
 * Those that change a session need the session registry's lock.
 */
#pragma once

#include "daemon/admin/session.h"

/* Adds the session that the admin call `definition` describes, or brings it up to date. */
must_check int rules_put_session(const char *definition, size_t length, struct error *err);
/*
 * Applies the policy snapshot to every session, or on failure to none. Open files that could not
 * be revoked are appended to `holders` (ipc/admin_rpc.h).
 */
must_check int rules_reload(struct buffer *holders, struct error *err);

/* The judge for a --read or --write path under these rules; NULL if the profile is gone. */
must_check int rules_judge_extra(const struct rules *rules, const struct buffer *definition,
                                 const struct volume *extra, struct judge **judge,
                                 struct error *err);
