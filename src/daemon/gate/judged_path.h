/*
 * A path in a session's view, with the verdict on it. It is valid while its call holds the
 * session's lock, and is released by scope. One that is all zeros is hidden.
 */
#pragma once

#include "daemon/gate/call.h"

struct judged_path {
    struct volume *volume; /* NULL where only the view tree has a directory */
    char *path;            /* in the volume's source */
    char *view_path;       /* NULL unless the view tree (daemon/gate/view_tree.h) reaches here */
    bool is_top;           /* the root of its volume */
    bool is_control;       /* the sidecar answers for it */
    bool is_dir;           /* what it was judged as */
    bool is_open;          /* the verdict is that of an open file, which may have other names now */
    bool is_borrowed;      /* from gate_stat(): a draft shows the host's own file here */
    bool in_folding_dir;
    struct verdict verdict;
    char *origin;         /* the session's name for where a draft borrows it, if that is stricter */
    uint64_t resolved_at; /* the connection's `directories_made` when nodes led to this path */

    /* Only for a directory. */
    const struct judge_state *state; /* NULL where no policy applies */
    bool folds;
    bool is_prepared; /* `folds` is known; see daemon/cache/trust.h */
};

void judged_path_free(struct judged_path *judged);
#define autojudged AUTO(judged_path_free)

/* The path as the session names it, which the caller frees; or NULL. */
char *judged_path_name(const struct judged_path *judged);
/* The workspace path of a placeholder, pointing into `judged`; NULL for anything else. */
const char *judged_path_placeholder(const struct judged_path *judged);

static inline unsigned judged_path_flags(const struct judged_path *judged)
{
    return (judged->is_dir ? JUDGE_DIR : 0) | (judged->in_folding_dir ? JUDGE_FOLD : 0);
}

static inline bool judged_path_allows(const struct judged_path *judged, enum need need)
{
    return verdict_allows(judged->verdict.level, need);
}
