/* The daemon's side of ipc/draft_changes.h. Each takes the session's lock. */
#pragma once

#include "daemon/admin/session.h"
#include "ipc/draft_changes.h"

/* Appends, for each open layer, its new cursor, whether its changes are known, and their records.
 */
must_check int changes_read(struct session *session, const struct changes_query *query,
                            struct buffer *out, struct error *err);
/* `growth` is what the checkpoints that count against the disk limit have grown by. */
must_check int changes_forget(struct session *session, const struct changes_query *query,
                              int64_t growth, struct error *err);
void changes_describe(struct session *session, struct draft_activity *activity);
