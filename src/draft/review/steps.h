/*
 * Changing a source so that it can be changed back. Each new file is first made whole under a
 * temporary name, and each old one is kept under another until the end. No path follows a symlink.
 * Every policy hides these names from sessions.
 */
#pragma once

#include "draft/review/journal.h"
#include "draft/review/review.h"

/* stage.c */

/* Adds a step for each change that acts, stores the journal, and makes the new files. */
must_check int steps_stage(struct journal *journal, const struct review *review, struct error *err);

/* steps.c */

/* Takes the steps. It fails if the host has changed one of the files since the review's scan. */
must_check int steps_place(const struct journal *journal, const struct review *review,
                           struct error *err);
/* For so many steps that their files are not synced one by one, syncs the file systems. */
must_check int steps_sync(const struct journal *journal, const struct review *review,
                          struct error *err);
/* These two may be repeated. A file that was edited after it was placed is left as it is. */
must_check int steps_undo(const struct journal *journal, struct error *err);
must_check int steps_clean(const struct journal *journal, struct error *err);

/* One step's files. */
struct site {
    const struct step *step;
    struct source *host; /* kept from one step to the next */
    const char *host_dir;
    bool sync_each;
    int anchor;
    struct short_name new, old; /* in the anchor */
};

void site_free(struct site *site);
#define SITE(name) __attribute__((cleanup(site_free))) struct site name = {.anchor = -1}
/* Moves on to a step. A missing anchor is no failure: `anchor` is then negative. */
must_check int site_enter(struct site *site, const struct journal *journal, size_t index);
int site_fail(const struct site *site, int number, const char *verb, struct error *err);

/* Only a directory's mode changes. */
static inline bool step_is_chmod(const struct step *step)
{
    return S_ISDIR(step->old_mode) && S_ISDIR(step->new_mode);
}
