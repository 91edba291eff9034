/*
 * The state of one load of a policy, and its only access to the host's files. Each access leaves a
 * stamp in the policy, from which stamps_are_stale() later tells whether that file has changed.
 */
#pragma once

#include <sys/stat.h>

#include "policy/private.h"

struct loader {
    struct policy_data *data;
    struct path_info *seen;
    struct arena arena;         /* a failed allocation fails the load */
    const char *unreadable_dir; /* fails the load: see loader_refused() */
    const char *failed_path;    /* fails the load, as it may be a symlink that needs protection */
    int failed_error;
    size_t preset_count;
    /*
     * While this is set, a path of which it says true counts as missing. A session can make links
     * and settings that lead to a hidden file, and could learn about it from what is then
     * protected.
     */
    bool (*hides)(struct loader *, const char *real_path, bool is_dir);
    void *context; /* for `hides` */
};

/* Makes an empty policy for the file or directory `given`. */
must_check int loader_begin(struct loader *loader, const char *given, const char *state_root,
                            struct error *err);
/* Returns the policy if `result` is 0 and no allocation failed; otherwise frees it. */
struct policy *loader_end(struct loader *loader, int result, struct error *err);
/* Frees a loader that was set up as `{policy_data(policy)}` for a loaded, unshared policy. */
void loader_clear(struct loader *loader);
/* With `skip_stalled`, a path whose file system does not answer counts as unchanged. */
bool stamps_are_stale(const struct buffer *stamps, bool skip_stalled);
void stamps_make_stale(struct buffer *stamps);

/* Every string below lasts as long as the loader. After a failed allocation it is "". */
const char *loader_format(struct loader *loader, const char *format, ...) printf_like(2, 3);
/* `path` if it is absolute, else `dir`/`path`. */
const char *loader_join(struct loader *loader, const char *dir, const char *path);
const char *loader_parent(struct loader *loader, const char *path);

/* The S_IFMT bits of what is at `path`, not following a last symlink; 0 for nothing. */
mode_t loader_type(struct loader *loader, const char *path);
/*
 * Notes that `dir` could not be looked into. If it is the user's own, the load fails: a session
 * may have closed it to keep what is in it from being protected, and could open it again.
 */
void loader_refused(struct loader *loader, const char *dir);
/* Notes that the policy depends on the content of this file or directory. */
void loader_watch(struct loader *loader, const char *path);
/* Watches and opens a regular file, and never waits for a FIFO or device. */
must_check int loader_open(struct loader *loader, const char *path);
/* The same, but it follows no symlink, and so cannot be led to a file of another name. */
must_check int loader_open_real(struct loader *loader, const char *real_path);
must_check int loader_read(struct loader *loader, const char *path, size_t limit,
                           struct buffer *out);

struct resolution {
    const char *end;       /* it need not exist */
    mode_t type;           /* of `end`, as loader_type() gives it */
    const char *links[40]; /* the host paths of the symlinks on the way */
    size_t link_count;
};

/*
 * Resolves an absolute path like `realpath -m`: on the host, or with `in_workspace` as a sandbox
 * would, where it is a workspace path and `end` is one too.
 */
void loader_resolve(struct loader *loader, const char *path, bool in_workspace,
                    struct resolution *resolved);
const char *loader_real_path(struct loader *loader, const char *path);
/* The host path behind a workspace path, or NULL if it is in no directory mount. */
const char *loader_host_path(struct loader *loader, const char *path);

/* Protects what `path` leads to; each symlink on the way is immovable. Returns the real path. */
const char *loader_protect(struct loader *loader, const char *path, enum verdict_level level,
                           const char *what);
void loader_protect_links(struct loader *loader, const struct resolution *resolved,
                          const char *what);
/* Adds `rule` with the pattern "[!]PATH" + `rest`, in which only `rest` has wildcards. */
void loader_add_rule(struct loader *loader, struct policy_rule rule, bool negated, const char *path,
                     const char *rest);
/* The same for a host path: it adds a rule for each place at which a mount shows that path. */
void loader_add_host_rule(struct loader *loader, struct policy_rule rule, bool negated,
                          const char *host_path, const char *rest);

/* protect.c: protects the state folders and the owner's settings. */
void protect_own_files(struct loader *loader);
/* protect.c: adds rules for what the rules from the `first` on reach through symlinks. */
void protect_link_targets(struct loader *loader, size_t first);
