/*
 * The commits that would be lost with a draft: those that one of its refs holds and none of the
 * host's leads to. Whatever cannot be read or checked counts as such. All need repository_assign().
 */
#pragma once

#include "draft/review/commits/gitdir.h"

/* Whether this layer has any. */
bool untaken_in(const struct gitdirs *all, const struct overlay *overlay);
/* Adds their number to *count. It fails if any cannot be read or checked. */
must_check int untaken_count(const struct gitdirs *all, size_t *count, struct error *err);
/*
 * Tells the user, on stderr, what cannot be checked and why, and gives a command for each ref that
 * holds such commits. `intro` and a colon come before the first command. False if it gave none.
 */
bool untaken_report_all(const struct gitdirs *all, const char *intro);

/* The same, for a caller that has no list of git directories open. */
bool untaken_report(const struct review *review, const char *intro);
