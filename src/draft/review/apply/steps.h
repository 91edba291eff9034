/*
 * Changing a source so that it can be changed back. Each new file is first made whole under a
 * temporary name, and each old one is kept under another until the end. No path follows a symlink.
 * Every policy hides these names from sessions.
 */
#pragma once

#include "draft/review/apply/journal.h"
#include "draft/review/review.h"

struct site;

/* stage.c */

/* Stores the journal with its steps, before any is staged. */
must_check int steps_begin(struct journal *journal, struct error *err);
/* Adds a step for each change that acts, begins, and makes the new files. */
must_check int steps_stage(struct journal *journal, const struct review *review, struct error *err);

/*
 * Makes the step's new file from `name` in `dir`, which an undo record kept: a file or symlink is
 * linked or copied, and a directory lends its attributes.
 */
must_check int steps_stage_kept(const struct site *site, int dir, const char *name);
/* Of a regular file's content or a symlink's target. `fd` may be O_PATH. */
struct checksum steps_checksum(int fd, mode_t mode);

/* verify.c */

/* Fails unless the source, with the staged files in place, has each chosen file of the draft. */
must_check int steps_verify(const struct journal *journal, const struct review *review,
                            struct error *err);

/* steps.c */

/* Takes the steps. It fails if the host has changed one of the files since they were planned. */
must_check int steps_place(const struct journal *journal, struct error *err);
/* After that: fails if someone has written to an old file since it was set aside. */
must_check int steps_check_old(const struct journal *journal, struct error *err);
/* For so many steps that their files are not synced one by one, syncs the file systems. */
must_check int steps_sync(const struct journal *journal, struct error *err);
/* Removes the temporary files from the source. It may be repeated. */
must_check int steps_clean(const struct journal *journal, struct error *err);

/* rollback.c */

/*
 * It may be repeated. A file that was edited after it was placed is left as it is, and so is one
 * whose earlier version cannot be had. An earlier version that cannot go back is saved and named.
 */
must_check int steps_roll_back(const struct journal *journal, struct error *err);
/* Whether a path is no longer as the steps left it. */
bool steps_were_disturbed(const struct journal *journal);

/* One step's files. */
struct site {
    const struct journal *journal;
    void *context; /* as given to steps_run() */
    struct step *step;
    struct source *host; /* kept from one step to the next */
    const char *host_dir;
    bool sync_each;
    int anchor;
    int parent;                 /* see site_enter() */
    struct short_name prefix;   /* of the next two */
    struct short_name new, old; /* in the anchor */
    int all_backups;            /* the folder of backup.c; negative if there is none */
    int backups;                /* the step's folder in that; the same */
    size_t group;               /* the number of that folder */
    struct short_name backup;   /* in that */
};

void site_free(struct site *site);
#define SITE(name)                                                                                 \
    AUTO(site_free)                                                                                \
    struct site name = {.anchor = -1, .parent = -1, .all_backups = -1, .backups = -1}
/*
 * Moves on to a step. A missing anchor is no failure: `anchor` is then negative. So is `parent`,
 * the directory that holds the step's path. In a large journal, neighbouring steps share the two.
 */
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
    const char *progress; /* what a terminal shows meanwhile; NULL for a mere check */
};

/* Takes each pass over all the steps. `context` is only handed on. */
must_check int steps_run(const struct pass *passes, const struct journal *journal, void *context,
                         struct error *err);
/* A rename that replaces nothing, also where the file system lacks the flag for that. */
must_check int steps_move(int from_dir, const char *from, int to_dir, const char *to);

/*
 * backup.c: a second copy of each old file, in the state directory. The one under a temporary name
 * is an untracked file, which `git clean` or `git stash -u` removes after a kill.
 */

enum {
    BACKUP_GROUP = 64
};

enum backup {
    BACKUP_NONE,     /* the step was not taken, or was taken by version 0.1.0 */
    BACKUP_NOT_KEPT, /* it was taken, but the file could not be linked and was not worth a copy */
    BACKUP_KEPT,
};

must_check int backups_open(const struct journal *journal, bool make);
/*
 * The backups of each BACKUP_GROUP steps share a folder: ext4 takes twice as long to add a name to
 * one of many thousands. This is its path in the folder of all; "." for the first.
 */
struct short_name backups_folder(size_t index);
/* Renames their folder, unless it is gone already. */
must_check int backups_move(const struct journal *journal, int dir, const char *name);
must_check int backups_remove(const struct journal *journal);
/* Just before the step is taken. It fails only if `is_needed`, and only then does it copy. */
must_check int backup_make(const struct site *site, int parent, bool is_needed);
/* Takes the step of a file that is only removed, by one rename. False if that cannot be. */
bool backup_move(const struct site *site, int parent);
void backup_drop(const struct site *site);
enum backup backup_find(const struct site *site);
/* Makes the old file under its temporary name again. */
must_check int backup_restore(const struct site *site);
/* Puts the old file `name` in `dir` where it lasts, and tells the user where. */
must_check int backup_save(const struct site *site, int dir, const char *name);

/* Each takes a regular file or a symlink. The name `to` appears only when the file is whole. */
must_check int backup_copy(int from_dir, const char *from, int to_dir, const char *to, bool sync);
must_check int backup_link_or_copy(int from_dir, const char *from, int to_dir, const char *to,
                                   bool sync);

static inline size_t site_index(const struct site *site)
{
    return (size_t)(site->step - journal_step(site->journal, 0));
}

/* Where the old file of a step that was taken is now. */
static inline int site_old_dir(const struct site *site)
{
    return site->step->is_in_backups ? site->backups : site->anchor;
}

static inline const char *site_old_name(const struct site *site)
{
    return site->step->is_in_backups ? site->backup.text : site->old.text;
}

/* Only a directory's mode changes. */
static inline bool step_is_chmod(const struct step *step)
{
    return S_ISDIR(step->old_mode) && S_ISDIR(step->new_mode);
}
