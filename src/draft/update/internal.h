/* What the steps of an update share. */
#pragma once

#include "draft/update/update.h"
#include "git/replay/record.h"

/* A pinned layer. The host of its overlay is the new snapshot. */
struct update_layer {
    struct update_layer *next;
    struct overlay *overlay;
    struct pin pin;                     /* of the new snapshot */
    struct source *sides[REPLAY_SIDES]; /* the draft's is the old layer, and is only read */
    struct source *successor;
};

struct update_worktree {
    char *prefix;
    char *top;    /* on the host; NULL if that is not known */
    bool is_made; /* by the session */
};

/* A git directory that the host has, and in which the session has changed something. */
struct update_repo {
    struct update_repo *next; /* a submodule comes before its superproject */
    struct update_layer *layer;
    const struct change *dir;
    uint64_t flags; /* for REPLAY_REPOSITORY */
    bool borrows;   /* the host's has a list of alternates */
    struct update_worktree *worktrees;
    size_t worktree_count;
    struct buffer pinned; /* records of REPLAY_PINNED for the next request */
};

struct update {
    struct review *review;
    const struct update_options *options;
    struct update_report *report;
    struct pinner *pinner;
    char *scratch; /* the transaction's folder */
    struct update_layer *layers;
    struct update_repo *repos;
    struct buffer answer; /* from sbxfs-replay */
};

#define EACH_LAYER(each, update)                                                                   \
    for (struct update_layer * (each) = (update)->layers; (each); (each) = (each)->next)

/* conflicts.c */

/* `path` is relative to the layer. Without a layer it is the host's. */
void conflicts_add(struct update *update, const struct update_layer *layer, const char *path,
                   const char *format, ...) printf_like(4, 5);

/* repos.c */

/* After repository_assign(). A repository in the middle of a merge or the like is a conflict. */
must_check int repos_find(struct update *update, struct error *err);
void repos_free(struct update *update);
/* The innermost one that holds `change`, or NULL. *name is the path in there. */
struct update_repo *repos_holding(const struct update *update, const struct change *change,
                                  const char **name);
/* The worktree that `name` is a file of. It leaves *name as the rest. NULL for one that is gone. */
const struct update_worktree *repos_worktree_of(const struct update_repo *repo, const char **name);
/* The layer that has the host's `path`, or NULL. *rest is the path in there. */
struct update_layer *repos_locate(const struct update *update, const struct update_repo *repo,
                                  const char *path, const char **rest);

/* Gets the name of each file below a directory, from that directory on, and an O_PATH descriptor.
 */
typedef int walk_fn(void *context, const char *name, int fd, const struct stat *st);
/*
 * Calls `each` for `name` in the directory `dir` of a source and, unless it returns 1, for all that
 * is in it. A missing `name` is no error. For "" it starts with the directory's entries.
 */
must_check int repos_walk(struct source *source, const char *dir, const char *name, walk_fn *each,
                          void *context);

/* request.c */

/* Sets update->answer, if there is a repository. */
must_check int request_replay(struct update *update, struct error *err);

/* answer.c */

/* 1 if another request, with the pinned files that this notes, may have fewer conflicts; else 0. */
must_check int answer_note_conflicts(struct update *update, struct error *err);
/* Takes in the counts, the conflicts and the new bases. Call it before files_merge(). */
must_check int answer_read(struct update *update, struct error *err);
/* Writes git's new files into the successors. */
must_check int answer_write(struct update *update, struct error *err);

/* files.c */

/* The strictest verdict that the session can get at `path`, whatever kind of file is there. */
struct verdict files_judge(const struct update *update, const struct update_layer *layer,
                           const char *path);
/* Merges `path` from the version in a REPLAY_NEW_BASE, which must last. */
must_check int files_set_base(struct update_layer *layer, const char *path,
                              const struct replay_record *record);
/*
 * Leaves every change in one of two states. Either it stays as it is, or it is FATE_CHOSEN and
 * goes, and then if it acts its result is put into the successor.
 */
must_check int files_merge(struct update *update, struct error *err);

/* successor.c */

/* Opens the layer in the folder `dir`, which the transaction holds. */
struct source *successor_open_layer(const struct update *update, const struct overlay *overlay,
                                    const char *dir, struct error *err);
/* Builds the layer's successor in the scratch folder, and opens it as layer->successor. */
must_check int successor_build(const struct update *update, struct update_layer *layer,
                               struct error *err);
/* Closes it, once git's files are in it too. */
must_check int successor_finish(const struct update *update, struct update_layer *layer,
                                struct error *err);
/* Puts a copy of the blob `side` at `path`, in place of any other, and makes its directories. */
must_check int successor_put(struct source *successor, const char *path, const struct side *side);
