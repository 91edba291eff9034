/*
 * A path in a session's view, with the verdict on it. Sources are reached only from here, and only
 * by saying what for, so no operation can forget to ask. A spot is valid while its call holds the
 * session's lock, and is released by scope.
 */
#pragma once

#include "daemon/gate/call.h"

enum {
    SPOT_PATH_MAX = 64 << 10
};

struct spot {
    struct volume *volume; /* NULL where only the frame (daemon/gate/places.h) has a directory */
    char *path;            /* in the volume's source */
    char *place;           /* NULL unless the frame reaches here */
    bool is_top;           /* the root of its volume */
    bool is_control;       /* the sidecar answers for it */
    bool is_dir;           /* what it was judged as */
    bool in_folding_dir;
    struct verdict verdict;
    char *origin;         /* the session's name for where a draft borrows it, if that is stricter */
    uint64_t resolved_at; /* the connection's `directories_made` when nodes led to this path */

    /* Only for a directory. */
    const struct judge_state *state; /* NULL where no policy applies */
    bool folds;
};

void spot_free(struct spot *spot);
#define autospot __attribute__((cleanup(spot_free)))

enum need {
    NEED_STAT,
    NEED_READ,
    NEED_WRITE,
};

/* Where `name` in `dir` is. Its verdict is HIDE until spot_judge(). */
must_check int spot_child(const struct call *call, const struct spot *dir, const char *name,
                          struct spot *child);
/* Sets the verdict and state. `dir` is NULL for the root of a view. It takes the two steps below.
 */
must_check int spot_judge(const struct call *call, const struct spot *dir, const char *name,
                          bool is_dir, struct spot *child);
/* By the path that the session uses. It does no I/O. */
must_check int spot_judge_name(const struct call *call, const struct spot *dir, const char *name,
                               bool is_dir, struct spot *child);
/*
 * A directory that was renamed in a draft shows what the host has under its old name, also files
 * that the host puts there after the rename was checked. So the stricter of the verdicts on the two
 * paths holds, whether or not a file is there. This may read the draft.
 */
must_check int spot_judge_origin(const struct call *call, struct spot *spot);
/* The judge that rules a spot; NULL if there is none. */
struct judge *spot_judge_of(const struct session *session, const struct volume *volume);

/*
 * 0 if the verdict allows `need`. A refusal is recorded under `action`, unless that is NULL, and is
 * -ENOENT for a hidden path and -EACCES for others.
 */
must_check int spot_permit(const struct call *call, const struct spot *spot, enum need need,
                           const char *action);
/* The same, and then the source in which spot->path lies. */
must_check int spot_source(const struct call *call, const struct spot *spot, enum need need,
                           const char *action, struct source **source);
/* The same, and then source_ops.open(). */
must_check int spot_open(const struct call *call, const struct spot *spot, enum need need,
                         const char *action, int flags, mode_t mode, struct source_file *file);
/*
 * What is at a spot that is not judged yet. A part of the frame that no source has gets made-up
 * attributes, and loses its volume. `dir` is the open directory that holds it, or NULL.
 */
must_check int spot_look(const struct call *call, struct spot *spot, struct source_dir *dir,
                         struct stat *st);
void spot_make_up(const struct call *call, const char *place, mode_t mode, struct stat *st);

/* The path as the session names it, which the caller frees; or NULL. */
char *spot_name(const struct spot *spot);
/* Records a change or a read that took place. `to` is a rename's or link's new name, or NULL. */
void spot_record(const struct call *call, const struct spot *spot, enum audit_kind kind,
                 const char *action, const struct spot *to);
/* Records a refusal that no verdict explains, and returns -`number`. */
int spot_refuse(const struct call *call, const struct spot *spot, int number, const char *action,
                const char *reason);
