/*
 * The host as one load of a policy sees it. Each look leaves a stamp in the policy, from which
 * survey_is_stale() later tells whether another look could see something else.
 */
#pragma once

#include <sys/stat.h>

#include "policy/private.h"

struct survey {
    struct policy_data *data;
    struct sighting *seen;
    struct arena arena; /* its failure fails the load */
    const char *closed; /* so does this directory: see survey_refused() */
    const char *unseen; /* and so does this path, which may be a symlink that needs protection */
    int unseen_error;
    /*
     * While this is set, a path of which it says true counts as missing. A session can make links
     * and settings that lead to a hidden file, and could learn about it from what is then guarded.
     */
    bool (*hides)(struct survey *, const char *real_path, bool is_dir);
    void *context; /* for `hides` */
};

/* Makes an empty policy for the file or directory `given`. */
must_check int survey_begin(struct survey *survey, const char *given, const char *state_root,
                            struct error *err);
/* Returns the policy if `result` is 0 and no allocation failed; otherwise frees it. */
struct policy *survey_end(struct survey *survey, int result, struct error *err);
/* Ends a later look, `{policy_data(policy)}`, at a policy that is loaded and not yet shared. */
void survey_forget(struct survey *survey);
/* With `skip_stalled`, a path whose file system does not answer counts as unchanged. */
bool survey_is_stale(const struct buffer *stamps, bool skip_stalled);
void survey_make_stale(struct buffer *stamps);

/* Every string below lasts as long as the survey. After a failed allocation it is "". */
const char *survey_format(struct survey *survey, const char *format, ...) printf_like(2, 3);
/* `path` if it is absolute, else `dir`/`path`. */
const char *survey_join(struct survey *survey, const char *dir, const char *path);
const char *survey_parent(struct survey *survey, const char *path);

/* The S_IFMT bits of what is at `path`, not following a last symlink; 0 for nothing. */
mode_t survey_type(struct survey *survey, const char *path);
/*
 * Notes that `dir` could not be looked into. If it is the user's own, the load fails: a session
 * may have closed it to keep what is in it from being protected, and could open it again.
 */
void survey_refused(struct survey *survey, const char *dir);
/* Notes that the policy depends on the content of this file or directory. */
void survey_watch(struct survey *survey, const char *path);
/* Watches and opens a regular file, and never waits for a FIFO or device. */
must_check int survey_open(struct survey *survey, const char *path);
/* The same, but it follows no symlink, and so cannot be led to a file of another name. */
must_check int survey_open_real(struct survey *survey, const char *real_path);
must_check int survey_read(struct survey *survey, const char *path, size_t limit,
                           struct buffer *out);

struct route {
    const char *end;       /* it need not exist */
    mode_t type;           /* of `end`, as survey_type() gives it */
    const char *links[40]; /* the host paths of the symlinks on the way */
    size_t link_count;
};

/*
 * Resolves an absolute path like `realpath -m`: on the host, or with `in_workspace` as a sandbox
 * would, where it is a workspace path and `end` is one too.
 */
void survey_resolve(struct survey *survey, const char *path, bool in_workspace,
                    struct route *route);
const char *survey_real_path(struct survey *survey, const char *path);
/* The host path behind a workspace path, or NULL if it is in no directory mount. */
const char *survey_host_path(struct survey *survey, const char *path);

/* Guards what `path` leads to and pins each symlink on the way. Returns the real path. */
const char *survey_guard(struct survey *survey, const char *path, enum verdict_level level,
                         const char *what);
void survey_pin_links(struct survey *survey, const struct route *route, const char *what);
/* Adds `rule` with the pattern "[!]PATH" + `rest`, in which only `rest` has wildcards. */
void survey_add_rule(struct survey *survey, struct rule rule, bool negated, const char *path,
                     const char *rest);
