/* Whether a session may use a path, taking the host's files and symlinks into account. */
#pragma once

#include "policy/match/verdict.h"

struct why_answer {
    char *path;   /* in the workspace */
    char *target; /* where its symlinks lead, if that decided; else NULL */
    struct explanation explanation;
    bool allowed;
};

/*
 * `given` is a workspace path, or a host path inside a source. No other thread may use the judge's
 * policy meanwhile. The caller frees the answer's two paths, after a failure too.
 */
must_check int policy_why(struct judge *judge, const char *given, bool write,
                          struct why_answer *answer, struct error *err);

/*
 * The workspace path that the owner means, for the caller to free; or NULL, with errno. A relative
 * path is one of the host, and so is an absolute one that lies in a source only.
 */
char *policy_workspace_path(const struct policy *policy, const char *given);
