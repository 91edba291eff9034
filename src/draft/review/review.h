/*
 * A session's draft as a list of changes, for `diff`, `apply` and `discard`. The steps, in order:
 * review_open(), review_scan(), review_choose(), review_resolve(). None changes a file, and none
 * looks at a host file that the session has not touched. For a process with one thread.
 */
#pragma once

#include <string.h>

#include "base/table.h"
#include "draft/review/side.h"
#include "draft/snapshot/pin_file.h"
#include "policy/match/verdict.h"

/* Starts the names of the files that an `apply` or `undo` has in the source while it runs. */
#define REVIEW_TEMPORARY ".sbxfs-apply-"

enum fate {
    FATE_UNCHOSEN, /* outside the paths that were named */
    FATE_CHOSEN,
    /* These are left out though they were asked for. */
    FATE_GIT,
    FATE_IGNORED,
    FATE_SPECIAL, /* a FIFO or a socket */
};

/* A path that the session touched, or a directory above one. It may have come to nothing. */
struct change {
    UT_hash_handle hh;
    struct overlay *overlay;
    struct change *parent; /* NULL for the root */
    struct change *from;   /* this is the target of a rename of that */
    struct change *to;     /* the reverse */
    /* The same for a rename that is only guessed from similar content. It is only ever shown. */
    struct change *guessed_from, *guessed_to;

    struct side base;                /* what the host had when the session first touched the path */
    struct side draft;               /* what the session sees */
    struct side host;                /* what the host has now */
    struct side below;               /* what the layer lies over: `host`, unless it is pinned */
    struct side result;              /* what `apply` leaves there */
    struct sha256_digest draft_hash; /* behind `draft`, after digest_compute() */
    const char *conflict;
    uint64_t staged_ino; /* of the file that `apply` has made for `result` */
    size_t step;         /* if it `acts`, its index in the journal of an `apply` */

    struct origin origin; /* behind `base`; its path is NULL if there is no record */
    char *source;         /* the host path that `draft` was copied from or shows, or NULL */
    bool covered;         /* the draft has something of its own here, if only a whiteout */
    bool shows_host;      /* a directory in which the host's entries of the same path show */
    bool is_deferred;     /* a fork's directory that was not filled, and so was taken for empty */
    bool is_tagged;       /* `source` comes from a tag, not from the directory above */
    bool has_lost_origin; /* a moved directory whose `source` the host has removed or renamed */
    bool is_left_behind;  /* its directory moved, and the rules for it would differ there */
    bool has_new_base;    /* `update` has put a later version in `base`, which both sides had */
    bool is_merged;       /* `result` takes in what the host has changed */
    bool has_markers;     /* `result` has conflict markers */
    bool acts;            /* `result` differs from `host` */
    bool is_carried;      /* the host's file goes into the `result` of another path */
    bool has_acting_child, has_unchosen_child;
    bool holds_kept;     /* something below it stays in the draft */
    bool holds_applied;  /* something below it leaves the draft for the host */
    bool is_rebuilt;     /* the next layer has a directory here */
    struct change *tied; /* the moved directory that has this for its origin in the next layer */

    enum fate fate;
    bool ignored;         /* by the source's git; known for new files and for directories */
    bool is_self_ignored; /* it is, or lies in, a new directory that ignores itself */
    bool is_cloned;       /* the same for a submodule that only the draft has cloned */
    bool is_withheld;     /* from a confined requester; see withheld.c */
    bool holds_ignored, holds_other;
    bool asked;                    /* it lies under a path that was named, or none was */
    struct repository *repository; /* the host's innermost one that holds the path, or NULL */

    /* What a person has decided in `sbxfs review`; see decide/decide.c. */
    const struct item *item;     /* while that list exists, or NULL */
    unsigned decisions;          /* a set of them, for it or for what is in it */
    bool is_decided;             /* `result` and `acts` are set, and are not to be resolved */
    bool is_dropped;             /* some or all of it leaves the draft without being applied */
    struct remainder *remainder; /* owned; NULL unless it was decided by hunk */
    char path[];
};

/* One mount's layer. */
struct overlay {
    struct overlay *next;
    char *name; /* of its folder */
    struct manifest manifest;
    struct roots roots;
    struct pin pin;         /* only if `roots` has a snapshot */
    struct change *changes; /* once scanned, hh.next has a directory right before its content */
    struct repository *repository; /* the one around the source, or NULL */
    bool is_applied;               /* what stays in it is no reason to refuse `close` */
    bool with_markers;             /* as its review says */
};

struct review {
    const char *workspace;
    const char *session;
    uint64_t id;
    /* The session's judge, which the callee owns; or NULL. It is asked for only if needed. */
    struct judge *(*find_judge)(struct review *review, struct error *err);
    const char *folder;       /* that holds the layers; NULL for the session's own */
    struct overlay *overlays; /* by mount path */
    struct repository *repositories;
    bool is_resolved;
    bool is_of_pins;      /* it opens the pinned layers, changed or not, and no others */
    bool with_markers;    /* lines that conflict get markers, and are no conflict then */
    bool is_compared;     /* by review_against() */
    bool is_only_shown;   /* nobody will ask what lies in a directory that is left out */
    bool leaves_deferred; /* the scan fills no deferred directory; for review_read() */
};

#define EACH_OVERLAY(each, review)                                                                 \
    for (struct overlay * (each) = (review)->overlays; (each); (each) = (each)->next)
#define EACH_CHANGE(each, overlay)                                                                 \
    for (struct change * (each) = (overlay)->changes; (each); (each) = (each)->hh.next)
#define EACH_CHANGE_BACKWARDS(each, overlay)                                                       \
    for (struct change * (each) = overlay_last(overlay); (each); (each) = (each)->hh.prev)

/* review.c */

/* The caller has set the first four fields. It opens the layers that the session ever changed. */
must_check int review_open(struct review *review, struct error *err);
/* Releases all but those four fields, so that the review can be opened again. */
void review_close(struct review *review);
/* The folder that holds its layers. The caller frees it. */
char *review_folder(const struct review *review);
struct change *overlay_find(const struct overlay *overlay, const char *path);
struct change *overlay_last(const struct overlay *overlay);
/* Fills `err` with "cannot VERB HOST-PATH: CAUSE", and returns `number`. */
int change_fail(const struct change *change, int number, const char *verb, struct error *err);

/* The version whose owner and group `apply` gives to a file that it makes. */
static inline const struct side *change_owner(const struct change *change)
{
    const struct side *old = change->from ? &change->from->host : &change->host;
    return side_is_blob(old) ? old : &change->draft;
}

/* scan.c */

/* Call it once after review_open(). */
must_check int review_scan(struct review *review, struct error *err);
/* Adds a path that the session need not have touched. Call overlay_sort() after the last. */
must_check int overlay_add(struct overlay *overlay, const char *path, struct change **change);
void overlay_sort(struct overlay *overlay);
/* False for a path that came to nothing whatever its content: made and removed, or just passed. */
bool change_is_candidate(const struct change *change);

/* JUDGE_FOLD if that directory folds letter case; else 0. */
unsigned scan_find_fold(struct source *source, const char *path);

/* The change of the host path that the draft's file came from, or NULL. */
struct change *change_source(const struct change *change);

static inline bool change_is_new(const struct change *change)
{
    return side_exists(&change->draft) && !side_exists(&change->base) && !change->from &&
           change->draft.where == SIDE_TREE;
}

/* Whether the draft still has it after `apply` or `discard`. */
static inline bool change_stays(const struct change *change)
{
    return change->fate != FATE_CHOSEN && change_is_candidate(change);
}

/* moved.c: directories that show a host directory of another path. */

static inline bool change_is_moved(const struct change *change)
{
    return change->source && strcmp(change->source, change->path) != 0;
}

/* 1 if the rules let the host's file `from`, of type `mode`, go along to `to`; else 0. */
must_check int moved_keeps_verdict(const struct overlay *overlay, struct judge *judge,
                                   unsigned flags, const char *from, const char *to, mode_t mode);
/* Once every change has its `host`: sets `has_lost_origin`. */
must_check int moved_check_origin(struct change *change);

/* rename.c */

void rename_pair_by_origin(struct overlay *overlay);
/* After review_resolve(): guesses which removals and additions a person would call renames. */
void rename_guess_by_content(struct overlay *overlay);

static inline void change_unpair(struct change *to)
{
    to->from->to = NULL;
    to->from = NULL;
}

/* choose.c */

/*
 * Sets each change's fate. `paths` ends with NULL, and if it is empty everything is chosen.
 * With `for_discard` nothing is left out. A path under which nothing has changed is an error.
 */
must_check int review_choose(struct review *review, char *const *paths, bool for_discard,
                             struct error *err);
/*
 * The normalized workspace path that `given` stands for. In a request, a relative one is as `diff`
 * prints it. It is "" if there is none. The caller frees it.
 */
char *review_workspace_path(const struct review *review, const char *given, struct error *err);
/* Whether `path` can be one of the host. A request has no working directory. */
bool review_may_locate(const char *path);
/* Where a path from the command line lies on the host. The caller frees it. */
char *review_locate(const struct review *review, const char *path);

/* withheld.c */

/* Sets `is_withheld` for what the session may not read now, if the requester is confined. */
must_check int withheld_mark(struct review *review, struct error *err);
/* Whether a confined requester must not be told of `path` in `mount`. `judge` may be NULL. */
bool withheld_hides(struct judge *judge, const char *mount, const char *path);
#define WITHHELD_CONFLICT "a file that the session may not see is in the way"

/* self_ignored.c */

/* Gives FATE_IGNORED to each new directory whose own .gitignore ignores all, and to its content. */
void self_ignored_mark(struct overlay *overlay);

/* cloned_modules.c */

/* Gives FATE_IGNORED to the files of each submodule that only the draft has cloned. */
void cloned_modules_mark(struct overlay *overlay);

/* merge.c */

/* Sets `result` and `acts`, or `conflict`, for every chosen change. */
must_check int review_resolve(struct review *review, struct error *err);
/* Whether the session's version differs from what it found: 1, 0 or a negative errno value. */
must_check int change_is_real(const struct change *change);

/* Each permission bit follows the side that changed it. */
static inline mode_t merge_modes(mode_t base, mode_t host, mode_t draft)
{
    return (host & ~(base ^ draft)) | (draft & (base ^ draft));
}

/* read.c */

/* review_close(), review_open(), review_scan() and review_choose(). */
must_check int review_read(struct review *review, char *const *paths, bool for_discard,
                           struct error *err);

/* against.c */

/*
 * In place of all the steps, for both reviews. At each path that either draft has changed, a change
 * of `newer` gets the older draft's file as its `host`, and its own as its `result`.
 */
must_check int review_against(struct review *newer, struct review *older, char *const *paths,
                              struct error *err);

/* hazard.c: a reading aid, not a guarantee. */

/* How putting `side` at the change's path could come to run code on the host, or NULL. */
const char *hazard_of(const struct change *change, const struct side *side);
/* Whether `apply` makes a file whose owner or group is not the caller's, its directory's or its
 * origin's. */
bool hazard_gives_away(const struct change *change);
