/*
 * The state of git that a pinned draft lies over. The host's may be any other by now. For a draft
 * without a pin, these find and do nothing.
 */
#pragma once

#include "draft/review/commits/refs.h"

bool pinned_covers(const struct gitdir *gitdir);
/*
 * Reads the snapshot's files that could hold the ref `name`, which is a path in the git directory,
 * unless the session has changed them. The caller frees `reader->refs`.
 */
void pinned_read_ref(struct refs_reader *reader, const char *prefix, const char *name);
/* Gives a scratch repository the snapshot's objects that the host no longer has in the same file.
 */
must_check int pinned_put_objects(const struct gitdir *gitdir, const char *scratch);
/* The commit that a worktree was pinned at. `id` is empty if there is none. */
void pinned_head(const struct review *review, const struct repository *repository,
                 struct object_id *id);
/*
 * Fails, and names the file, if `tip` would take back a change that the host committed between the
 * session's copying a file and the pin: see draft/pin/stale.h.
 */
must_check int pinned_check_stale(struct gitdir *gitdir, struct repository *repository,
                                  const struct object_id *tip, struct error *err);
