/*
 * Scratch repositories, in which git can read what a session made without seeing its config, hooks
 * or alternates. One starts with the draft's files that are named like objects, and borrows the
 * host's objects. Its config is written here, and names no program.
 */
#pragma once

#include "draft/review/commits/gitdir.h"

/* The folder that git takes for the worktree of a scratch repository. */
#define SCRATCH_WORKTREE "work"

/* Sets gitdir->scratch, unless that is set. */
must_check int scratch_make(struct gitdir *gitdir, struct error *err);
/* A new one inside that, with the same objects and an empty reftable. The caller frees `dir`. */
must_check int scratch_make_reftable(struct gitdir *gitdir, char **dir, struct error *err);
/* Puts a regular file at `path` in the folder `dir`, in place of any other. */
must_check int scratch_put(const char *dir, const char *path, const struct side *side);
must_check int scratch_put_text(const char *dir, const char *path, const char *text);

/* Returns a descriptor that keeps other commands from the session's scratch repositories. */
must_check int scratch_lock(const struct review *review);
/* Also those that a killed command left. */
void scratch_remove_all(const struct review *review);

/* 1 if the repository is a partial clone, else 0. */
must_check int scratch_is_partial(const struct repository *host, struct error *err);
/* Whether a path in a git directory is that of a loose object, a pack or its index. */
bool scratch_is_object_file(const char *path);
