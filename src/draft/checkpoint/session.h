/* What the commands about checkpoints do to a session that they have opened. */
#pragma once

#include "draft/checkpoint/copy.h"
#include "draft/checkpoint/take.h"
#include "draft/review/draft_session.h"

/* Pins each layer that is not pinned. `stored` is the session's item of session.list. */
must_check int checkpoint_pin(const char *workspace, const json_t *stored,
                              struct daemon_client *daemon, struct error *err);

/* Each of these four returns what --json prints, or NULL. `checkpoint` is a number or a name. */
json_t *session_checkpoint(struct draft_session *session, const char *name, progress_fn *progress,
                           struct error *err);
json_t *session_remove_checkpoint(struct draft_session *session, const char *checkpoint,
                                  struct error *err);
/* The session was opened to be changed. */
json_t *session_rewind(struct draft_session *session, const char *checkpoint, progress_fn *progress,
                       struct error *err);
/* With NULL for `checkpoint`, it takes one first. */
json_t *session_fork(struct draft_session *session, const char *checkpoint, const char *name,
                     progress_fn *progress, struct error *err);

/* Makes the session's review read that checkpoint in place of the draft, as long as `view` lasts.
 */
must_check int session_view_checkpoint(struct draft_session *session, const char *checkpoint,
                                       progress_fn *progress, struct checkpoint_view *view,
                                       struct error *err);
