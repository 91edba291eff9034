/* Making a branch on the host from the commits of a draft. */
#pragma once

#include "draft/review/commits/gitdir.h"

struct branch {
    const char *name;
    struct repository *repository;
    struct gitdir *gitdir; /* the draft's counterpart of that */
    struct object_id tip;
    unsigned long commits; /* that the host's HEAD lacks */
    size_t lfs_missing;    /* LFS objects of those that neither side has */
    bool host_moved;       /* for the caller to set, from branch_has_host_moved() */
};

/*
 * Sets `tip` to the commit that `from` names in the draft: a ref that the session made or moved, or
 * an id, either with a suffix such as "~1". Returns 1, or 0 if there is none or it is the host's
 * HEAD.
 */
must_check int branch_find_tip(struct branch *branch, const char *from, struct error *err);
/* Fails unless the host's repository could get a branch of that name. */
must_check int branch_check_name(const struct branch *branch, struct error *err);
/* Whether the draft is not pinned, and the host's HEAD seems to have moved under it. */
bool branch_has_host_moved(const struct branch *branch);
/*
 * Copies the tip and all that it needs into the host's repository, checked as by a fetch, and sets
 * `commits` and `lfs_missing`.
 */
must_check int branch_import(struct branch *branch, struct error *err);
/* Sets `commits` without copying or checking anything. */
must_check int branch_count(struct branch *branch, struct error *err);
must_check int branch_create(const struct branch *branch, struct error *err);
/*
 * For a branch that branch_create() made, and that needs no `gitdir` now: sets *why to what keeps
 * it from being removed, such as "is checked out", or to NULL.
 */
must_check int branch_check_unused(const struct branch *branch, const char **why,
                                   struct error *err);
/* Fails if it has moved from `tip`. One that is gone is no failure. */
must_check int branch_remove(const struct branch *branch, struct error *err);
