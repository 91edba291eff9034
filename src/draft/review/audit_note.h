/* Telling the audit log what `apply`, `discard` and `undo` do, which goes past the daemon. */
#pragma once

#include "draft/review/draft_session.h"

/*
 * Before anything changes: records how many changes the command takes, and their paths. With NULL
 * for `counts` it records that the whole draft is dropped. After a failure the command must stop.
 */
must_check int audit_note_begin(const struct draft_session *session, const char *action,
                                bool (*counts)(const struct change *change), struct error *err);
struct record;
/* The same for an `undo`, with the host's paths that it changes. */
must_check int audit_note_undo(const struct draft_session *session, const struct record *record,
                               struct error *err);
/* Afterwards. A failure is reported on stderr. */
void audit_note_add(struct client *client, const char *session, const char *action,
                    const char *format, ...) printf_like(4, 5);
