/*
 * What the files of sbxfs-replay share.
 *
 * Each side of a repository is laid out as a git directory, and the host's is changed into the
 * result. The first failure is kept in `failure`; after it git is not run and answers NULL, so a
 * caller checks once, at the end. Every string and table lasts until the program ends.
 */
#pragma once

#include <string.h>

#include "base/error.h"
#include "base/table.h"
#include "git/replay/record.h"

/* An item of a table: a ref, a file, a commit or a line, by its name. */
struct item {
    UT_hash_handle hh;
    const char *name;
    const char *values[REPLAY_SIDES]; /* NULL where a side lacks it */
    const char *result;
    bool is_decided; /* `result` is set, if only to NULL */
    struct replay_record files[REPLAY_SIDES];
};

struct table {
    struct item *items;
};

#define EACH_ITEM(each, table)                                                                     \
    for (struct item * (each) = (table)->items; (each); (each) = (each)->hh.next)

struct head {
    const char *branch; /* NULL if it is detached */
    const char *commit; /* NULL if the branch has none yet */
};

struct checkout {
    struct checkout *next;
    const char *prefix;
    uint64_t place;
    bool is_made; /* by the session, so that only the draft has it */
    struct head heads[REPLAY_SIDES], result;
};

struct replay {
    struct buffer answer;
    struct error failure; /* its number is 0 until then */
    struct buffer owned;  /* of pointers to free */
    struct buffer tables; /* of struct table * */
    const char *now;      /* the date of every new commit, so that equal ones get one id */
    /* Each commit that was replayed, in any repository. values[REPLAY_HOST] is its new base. */
    struct table *replayed;

    /* Of the repository in hand. */
    const char *top;
    const char *dirs[REPLAY_SIDES];
    const char *spare; /* a git directory whose index is free for building trees */
    const char *empty_tree;
    struct checkout *checkouts;
    struct table *files, *refs;
    struct table *pinned;      /* each REPLAY_PINNED as files[REPLAY_BASE], by "PLACE PATH" */
    struct buffer new_commits; /* for git rev-list, with the old ones that they build on */
    struct buffer new_blobs;
};

/* memory.c: these end the program if memory runs out. */

void *replay_own(struct replay *replay, void *pointer);
char *replay_format(struct replay *replay, const char *format, ...) printf_like(2, 3);
struct table *table_new(struct replay *replay);
struct item *table_find(const struct table *table, const char *name);
/* Finds or adds it. `name` must last. */
struct item *table_obtain(struct replay *replay, struct table *table, const char *name);
void replay_free(struct replay *replay);

/* Equal, or both NULL. */
static inline bool same(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* directory.c */

struct text {
    char *data; /* NULL after a failure */
    size_t length;
    bool is_no; /* git exited with 1 */
};

/* The git directory of a worktree on one side. */
const char *directory_of(struct replay *replay, enum replay_side side, const char *prefix);
/* `input` may be NULL. With `may_say_no`, the exit code 1 is no failure. */
struct text directory_git(struct replay *replay, const char *dir, const struct buffer *input,
                          bool may_say_no, const char *const *words);
#define RUN(replay, dir, input, ...)                                                               \
    directory_git(replay, dir, input, false, (const char *const[]){__VA_ARGS__, NULL})
#define ASK(replay, dir, ...)                                                                      \
    directory_git(replay, dir, NULL, true, (const char *const[]){__VA_ARGS__, NULL})
/* Cuts off and returns what comes before the next `end`; NULL when nothing is left. */
char *text_take(struct text *text, char end);
/* The first line; NULL if there is none. */
char *text_line(struct text text);

/* Lays out the repository that `start` begins, and returns the record that follows its own. */
struct replay_record directory_lay_out(struct replay *replay, struct replay_record start,
                                       struct wire *request);
void directory_write(struct replay *replay, const char *dir, const struct replay_record *file);
/* Whether the session has made or changed this file, which may be NULL. */
bool directory_is_drafts(const struct item *file);
/* Answers with the new objects, and with the files that differ from the host's. */
void directory_answer(struct replay *replay);
void replay_refuse(struct replay *replay, const char *format, ...) printf_like(2, 3);

/* trees.c */

/* One line of git's raw diff. An absent file has the mode 000000 and an id of zeros. */
struct difference {
    const char *line; /* all of it */
    const char *old_mode, *mode, *old_id, *id, *status, *path;
};

bool trees_next_difference(struct replay *replay, struct text *diff, struct difference *out);
/* For git update-index -z --index-info. */
void trees_put_entry(struct buffer *entries, const char *mode, const char *id, const char *path);
/* The tree of a commit, or the empty one for NULL. */
const char *trees_of(struct replay *replay, const char *commit);
const char *trees_edit(struct replay *replay, const char *tree, const struct buffer *entries);

struct merge {
    const char *base;         /* a commit, or NULL */
    const char *host, *draft; /* commits or trees */
    bool draft_descends;      /* `draft` is a commit that descends from `base` */
    /* For REPLAY_CONFLICT. If `what` is NULL, a conflict is not answered and gives no tree. */
    const char *what;
    const char *first, *last; /* the commits or trees before and after all of the session's work */
    uint64_t place;
};

const char *trees_merge(struct replay *replay, const struct merge *merge);

/* commits.c */

bool commits_contain(struct replay *replay, const char *commit, const char *ancestor);

struct rebase {
    const char *name;                  /* of the branch, for messages */
    const char *commits[REPLAY_SIDES]; /* each may be NULL */
    bool is_same_branch;               /* the draft's commit is on the branch that the base's was */
    uint64_t place;                    /* of the worktree that has it checked out, or 0 */
};

/* The host's commit with the session's on top. */
const char *commits_rebase(struct replay *replay, const struct rebase *rebase);

/* refs.c */

/* Sets each checkout's heads and result, and decides every ref. */
void refs_decide(struct replay *replay);
void refs_write(struct replay *replay);

/* stash.c */

void stash_merge(struct replay *replay);

/* staged.c */

/* Gives the host's index the session's commits and staged changes. */
void staged_carry(struct replay *replay, const struct checkout *checkout);
