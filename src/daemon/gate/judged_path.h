/*
 * A path in a session's view, with the verdict on it. Sources are reached only from here, and only
 * by saying what for, so no operation can forget to ask. A judged path is valid while its call
 * holds the session's lock, and is released by scope.
 */
#pragma once

#include "daemon/gate/call.h"

enum {
    JUDGED_PATH_MAX = 64 << 10
};

struct judged_path {
    struct volume
        *volume;     /* NULL where only the view tree (daemon/gate/view_tree.h) has a directory */
    char *path;      /* in the volume's source */
    char *view_path; /* NULL unless the view tree reaches here */
    bool is_top;     /* the root of its volume */
    bool is_control; /* the sidecar answers for it */
    bool is_dir;     /* what it was judged as */
    bool in_folding_dir;
    struct verdict verdict;
    char *origin;         /* the session's name for where a draft borrows it, if that is stricter */
    uint64_t resolved_at; /* the connection's `directories_made` when nodes led to this path */

    /* Only for a directory. */
    const struct judge_state *state; /* NULL where no policy applies */
    bool folds;
};

void judged_path_free(struct judged_path *judged);
#define autojudged __attribute__((cleanup(judged_path_free)))

enum need {
    NEED_STAT,
    NEED_READ,
    NEED_WRITE,
};

/* Where `name` in `dir` is. Its verdict is HIDE until gate_judge(). */
must_check int gate_child(const struct call *call, const struct judged_path *dir, const char *name,
                          struct judged_path *child);
/* Sets the verdict and state. `dir` is NULL for the root of a view. It takes the two steps below.
 */
must_check int gate_judge(const struct call *call, const struct judged_path *dir, const char *name,
                          bool is_dir, struct judged_path *child);
/* By the path that the session uses. It does no I/O. */
must_check int gate_judge_name(const struct call *call, const struct judged_path *dir,
                               const char *name, bool is_dir, struct judged_path *child);
/*
 * A directory that was renamed in a draft shows what the host has under its old name, also files
 * that the host puts there after the rename was checked. So the stricter of the verdicts on the two
 * paths holds, whether or not a file is there. This may read the draft.
 */
must_check int gate_judge_origin(const struct call *call, struct judged_path *judged);
/* The judge that rules a judged path; NULL if there is none. */
struct judge *session_judge_for(const struct session *session, const struct volume *volume);

/*
 * 0 if the verdict allows `need`. A refusal is recorded under `action`, unless that is NULL, and is
 * -ENOENT for a hidden path and -EACCES for others.
 */
must_check int gate_check(const struct call *call, const struct judged_path *judged, enum need need,
                          const char *action);
/* The same, and then the source in which judged path->path lies. */
must_check int spot_source(const struct call *call, const struct judged_path *judged,
                           enum need need, const char *action, struct source **source);
/* The same, and then source_ops.open(). */
must_check int gate_open(const struct call *call, const struct judged_path *judged, enum need need,
                         const char *action, int flags, mode_t mode, struct source_file *file);
/*
 * What is at a judged path that is not judged yet. A part of the view tree that no source has gets
 * made-up attributes, and loses its volume. `dir` is the open directory that holds it, or NULL.
 */
must_check int gate_stat(const struct call *call, struct judged_path *judged,
                         struct source_dir *dir, struct stat *st);
void view_tree_stat(const struct call *call, const char *view_path, mode_t mode, struct stat *st);

/* The path as the session names it, which the caller frees; or NULL. */
char *judged_path_name(const struct judged_path *judged);
/* Records a change or a read that took place. `to` is a rename's or link's new name, or NULL. */
void gate_record(const struct call *call, const struct judged_path *judged, enum audit_kind kind,
                 const char *action, const struct judged_path *to);
/* Records a refusal that no verdict explains, and returns -`number`. */
int gate_refuse(const struct call *call, const struct judged_path *judged, int number,
                const char *action, const char *reason);
