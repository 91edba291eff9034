/*
 * What one session may do with each path. A verdict is the strictest of what the mount gives, what
 * the allowlists give, the rules that match the path or a directory above it, and the protected
 * host paths that it shows. Nothing here does I/O, and any thread may call.
 */
#pragma once

#include "policy/policy.h"

/* From least to most allowed, so that a verdict which nobody has set hides. */
enum verdict_level {
    VERDICT_HIDE,
    VERDICT_DENY,    /* it shows in listings and to stat(), and nothing more */
    VERDICT_PASSAGE, /* a directory that can be entered and listed, but not changed */
    VERDICT_READ,    /* readable; a change is refused */
    VERDICT_ASK,     /* readable; a change is refused and becomes a question */
    VERDICT_WRITE,
};

/* The word for a level, which is also its key under `rules`: "hide". */
const char *rule_level_name(enum verdict_level level);

/*
 * Why a file is read-only, if that is the only reason and git has to change it all the same. The
 * daemon then lets git's own steps pass, after a check. Of two guards, the later one holds.
 */
enum guard {
    GUARD_NONE,
    GUARD_CONFIG,
    GUARD_MODULE_CONFIG, /* a submodule's, which may be new */
    GUARD_CONFIG_LOCK,
    GUARD_POINTER, /* the .git file of a submodule that has not been cloned */
};

struct verdict {
    enum verdict_level level;
    /* It cannot be removed, renamed or replaced, whatever the level: .git, or a directory above
     * a protected file. */
    bool immovable;
    /* A rule spells out a path through this name, so a symlink here would redirect that path. */
    bool above_rule;
    uint8_t guard; /* an enum guard */
};

/* Whether a file may be carried along by a directory's rename, given the verdicts at both paths. */
static inline bool verdict_survives_move(struct verdict before, struct verdict after, bool is_link)
{
    return before.level == after.level && !before.immovable && !after.immovable && !before.guard &&
           !after.guard && !(is_link && after.above_rule);
}

struct judge_settings {
    const char *session; /* its name, for explanations */
    const char *profile;
    bool narrowed; /* --allow was given, even if with no entries */
    const struct policy_allow *allow;
    size_t allow_count;
    struct policy_strings approved; /* workspace paths that `ask` no longer covers */
    /*
     * A --read or --write path: the judge then knows this one mount in place of the policy's, and
     * no allowlist. Rules and protected paths still hold. NULL otherwise.
     */
    const struct policy_mount *extra;
};

/* A policy, a profile and a session's own settings. It copies the settings and holds the policy. */
struct judge;

struct judge *judge_new(struct policy *policy, const struct judge_settings *settings,
                        struct error *err);
void judge_free(struct judge *judge); /* accepts NULL */

/*
 * What the judge needs to know of a directory to judge the names in it. States belong to the judge
 * and last as long as it does. They are interned: equal pointers mean equal verdicts for everything
 * below, and two directories that nothing in the policy tells apart have the same pointer.
 */
struct judge_state;

const struct judge_state *judge_root(struct judge *judge);

enum {
    JUDGE_DIR = 1,  /* the name is a directory */
    JUDGE_FOLD = 2, /* its directory folds letter case */
};

/*
 * The verdict on `name` in the directory `dir`, at a cost that does not grow with the number of
 * patterns. With JUDGE_DIR and a `child` that is not NULL, also that directory's state; only this
 * can fail (-ENOMEM).
 */
must_check int judge_step(struct judge *judge, const struct judge_state *dir, const char *name,
                          unsigned flags, struct verdict *verdict,
                          const struct judge_state **child);

/* The same for a whole workspace path. Nothing below a denied or hidden directory is reachable. */
struct verdict judge_path(struct judge *judge, const char *path, unsigned flags);

/* Parts of hints. */
#define HINT_CONFIG "~/.config/sbxfs/config.yaml"
#define HINT_NONE "no flag or key lifts this; do it outside the sandbox"

struct explanation {
    struct verdict verdict;
    char reason[1024]; /* "not allowed: session agent may not use mount /b"; names no host path */
    unsigned line;     /* of the policy; 0 if no line decided */
    const char *file;  /* the config or preset that has `line` instead, or NULL; the judge's */
    char hint[1024];   /* what to do about a refusal: "add --read /data, or ..."; else "" */
    bool is_builtin_secret; /* one of the built-in policy's rules for secrets has decided */
};

/* Why reading (or, with `write`, changing) `path` is allowed or refused. */
void judge_explain(struct judge *judge, const char *path, unsigned flags, bool write,
                   struct explanation *out);
/*
 * Why a session cannot create the hidden `path`, in words that it may read: they follow from the
 * path and the policy, and quote no rule.
 */
void judge_explain_hidden_name(struct judge *judge, const char *path, unsigned flags,
                               struct explanation *out);
