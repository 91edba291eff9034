/*
 * The git directories in which a session changed something, and their worktrees. Paths are the
 * host's, also where only the draft has the file. All calls need repository_assign().
 */
#pragma once

#include "draft/review/repository.h"

/* One that holds objects: a .git, a bare repository's, or a submodule's. */
struct gitdir {
    struct gitdir *next;
    const struct review *review;
    char *path;
    struct repository *host;   /* the same repository on the host; NULL if the session made it */
    struct repository *around; /* the host's innermost one that holds `path`, or NULL */
    struct ref *refs;          /* see refs.h */
    char *scratch;             /* see scratch.h */
};

/* A worktree that the draft has. */
struct worktree {
    struct worktree *next;
    char *top;
    struct gitdir *gitdir; /* NULL if the session has changed nothing in its git directory */
    char *prefix;          /* of its HEAD and index in there: "" or "worktrees/NAME/" */
};

struct gitdirs {
    struct gitdir *first;
    struct worktree *worktrees;
    int lock; /* on the session's scratch repositories */
};

/* Finds them and reads their refs. It waits while another list of the session is open. */
must_check int gitdirs_open(const struct review *review, struct gitdirs *all, struct error *err);
void gitdirs_close(struct gitdirs *all);
#define GITDIRS(name) AUTO(gitdirs_close) struct gitdirs name = {.lock = -1}

/* Whether `repository` is the host's counterpart of `gitdir`, or another worktree of that. */
bool gitdir_belongs_to(const struct gitdir *gitdir, const struct repository *repository);
/* The `prefix` of a host's repository as a worktree. The caller frees it. */
char *gitdir_prefix(const struct repository *repository);
/* The path of `change` relative to the directory `dir`, or NULL if it lies elsewhere. */
const char *gitdir_relative(const struct change *change, const char *dir, struct buffer *storage);
/* The session's change of `name` in the directory `dir`; NULL if the host's file shows there. */
struct change *gitdir_find_change(const struct review *review, const char *dir, const char *name);
/* Where an absolute path of the workspace lies on the host, or NULL. The caller frees it. */
char *gitdir_from_workspace(const struct review *review, const char *path);
