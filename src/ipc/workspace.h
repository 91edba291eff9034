/* Which workspace a command means, and where its state lies. Nothing here talks to a process. */
#pragma once

#include "policy/policy.h"

#define WORKSPACE_SOCKET "sidecar.sock"
#define WORKSPACE_LOCK "keeper.lock"

struct workspace {
    char *origin; /* the real path of the policy file, or of the built-in policy's directory */
    char *given;  /* the same as it was named: absolute, but with its symlinks */
    bool builtin;
    char *root; /* the real path of the folder of all workspaces' state */
    char *dir;  /* this workspace's folder in it, which exists once the workspace has started */
};

/* $SBXFS_STATE_DIR or this user's default, as an absolute path. It may not exist. Caller frees. */
char *workspace_state_root(struct error *err);
struct stat;
/* Whether the existing `root` is fit for that. */
must_check int workspace_check_root(const char *root, const struct stat *st, struct error *err);

/*
 * `policy` is the value of -p: a file, or a directory to serve under the built-in policy. NULL
 * means $SBXFS_POLICY, else the built-in policy around the current directory. A NULL `state_root`
 * means workspace_state_root(); it is made if it is missing. The policy is not read.
 */
must_check int workspace_locate(struct workspace *workspace, const char *policy,
                                const char *state_root, struct error *err);
/* Accepts `= {0}`. */
void workspace_clear(struct workspace *workspace);
#define autoworkspace AUTO(workspace_clear)

typedef int workspace_visit_fn(void *context, const struct workspace *workspace, struct error *err);
/*
 * Calls `visit` for each workspace of the state directory, in the order of their folders, until
 * that fails. `origin` is "" if a folder does not say what it serves, as after a failed start.
 */
must_check int workspace_each(workspace_visit_fn *visit, void *context, struct error *err);

/* Reads the policy as it is on disk now, which may not be the one in force. */
struct policy *workspace_load_policy(const struct workspace *workspace, struct error *err);
/* The policy last put in force, from LAYOUT_POLICY_SNAPSHOT. */
struct policy *workspace_restore_policy(const struct workspace *workspace, struct error *err);

/* A workspace as the last arguments of the keeper and the sidecar. The words are borrowed. */
enum {
    WORKSPACE_WORDS = 5
};
void workspace_to_words(const struct workspace *workspace, char **words);
void workspace_from_words(struct workspace *workspace, char **words);
