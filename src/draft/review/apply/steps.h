/*
 * Changing a source so that it can be changed back. Each new file is first made whole under a
 * temporary name, and each old one is kept under another until the end. No path follows a symlink.
 * Every policy hides these names from sessions.
 */
#pragma once

#include "draft/review/apply/journal.h"
#include "draft/review/review.h"

/* stage.c */

/* Adds a step for each change that acts, stores the journal, and makes the new files. */
must_check int steps_stage(struct journal *journal, const struct review *review, struct error *err);

/* verify.c */

/* Fails unless the source, with the staged files in place, has each chosen file of the draft. */
must_check int steps_verify(const struct journal *journal, const struct review *review,
                            struct error *err);

/* steps.c */

/* Takes the steps. It fails if the host has changed one of the files since the review's scan. */
must_check int steps_place(const struct journal *journal, const struct review *review,
                           struct error *err);
/* After that: fails if someone has written to an old file since it was set aside. */
must_check int steps_check_old(const struct journal *journal, const struct review *review,
                               struct error *err);
/* For so many steps that their files are not synced one by one, syncs the file systems. */
must_check int steps_sync(const struct journal *journal, const struct review *review,
                          struct error *err);
/* Removes the temporary files from the source. It may be repeated. */
must_check int steps_clean(const struct journal *journal, struct error *err);

/* undo.c */

/*
 * It may be repeated. A file that was edited after it was placed is left as it is, and so is one
 * whose earlier version cannot be had. An earlier version that cannot go back is saved and named.
 */
must_check int steps_undo(const struct journal *journal, struct error *err);
/* Whether a path is no longer as the steps left it. */
bool steps_were_disturbed(const struct journal *journal);

/* One step's files. */
struct site {
    const struct journal *journal;
    const struct review *review; /* as given to steps_run() */
    const struct step *step;
    struct source *host; /* kept from one step to the next */
    const char *host_dir;
    bool sync_each;
    int anchor;
    struct short_name new, old; /* in the anchor */
    int backups;                /* the folder of backup.c; negative if there is none */
    struct short_name backup;   /* in that */
};

void site_free(struct site *site);
#define SITE(name) AUTO(site_free) struct site name = {.anchor = -1, .backups = -1}
/* Moves on to a step. A missing anchor is no failure: `anchor` is then negative. */
must_check int site_enter(struct site *site, const struct journal *journal, size_t index);
/* These open the step's path, and the directory that holds it. */
must_check int site_open(const struct site *site, int flags);
must_check int site_open_parent(const struct site *site, int flags);
/* `fd` may be an O_PATH descriptor, or an error to pass on. */
must_check int steps_set_mode(int fd, uint64_t mode);

struct pass {
    int (*act)(const struct site *site); /* NULL ends a table */
    bool backwards;                      /* content before its directory */
    const char *verb;
};

/* Takes each pass over all the steps. `review` is only handed on. */
must_check int steps_run(const struct pass *passes, const struct journal *journal,
                         const struct review *review, struct error *err);
/* A rename that replaces nothing, also where the file system lacks the flag for that. */
must_check int steps_move(int from_dir, const char *from, int to_dir, const char *to);

/*
 * backup.c: a second copy of each old file, in the state directory. The one under a temporary name
 * is an untracked file, which `git clean` or `git stash -u` removes after a kill.
 */

enum backup {
    BACKUP_NONE,     /* the step was not taken, or was taken by version 0.1.0 */
    BACKUP_NOT_KEPT, /* it was taken, but the file could not be linked and was not worth a copy */
    BACKUP_KEPT,
};

must_check int backups_open(const struct journal *journal, bool make);
must_check int backups_remove(const struct journal *journal);
/* Just before the step is taken. It fails only if `is_needed`, and only then does it copy. */
must_check int backup_make(const struct site *site, int parent, bool is_needed);
void backup_drop(const struct site *site);
enum backup backup_find(const struct site *site);
/* Makes the old file under its temporary name again. */
must_check int backup_restore(const struct site *site);
/* Puts the old file `name` in `dir` where it lasts, and tells the user where. */
must_check int backup_save(const struct site *site, int dir, const char *name);

/* Only a directory's mode changes. */
static inline bool step_is_chmod(const struct step *step)
{
    return S_ISDIR(step->old_mode) && S_ISDIR(step->new_mode);
}
