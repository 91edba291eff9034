/* The commits that a session made in its draft. Both calls need repository_assign(). */
#pragma once

#include "draft/review/repository.h"

struct branch {
    const char *name;
    struct repository *repository;
    struct object_id tip;  /* what the draft has checked out */
    unsigned long commits; /* that the host's HEAD lacks */
};

/* 1 if the draft has moved the repository's HEAD, and then `tip` is set; else 0. */
must_check int branch_find_tip(const struct review *review, struct branch *branch,
                               struct error *err);
/* Fails unless the host's repository could get a branch of that name. */
must_check int branch_check_name(const struct branch *branch, struct error *err);
/*
 * Copies the tip and all that it needs into the host's repository, checked as by a fetch, and sets
 * `commits`. `scratch` is an empty folder.
 */
must_check int branch_import(const struct review *review, struct branch *branch,
                             const char *scratch, struct error *err);
must_check int branch_create(const struct review *review, const struct branch *branch,
                             struct error *err);

/* Whether a branch, HEAD or the stash in this layer names a commit that the host does not have. */
bool branch_has_unsaved(const struct review *review, const struct overlay *overlay);
/* Takes the fate FATE_CHOSEN from every change that the new branch has as it is in the draft. */
must_check int branch_cross_off(const struct review *review, const struct branch *branch,
                                struct error *err);
