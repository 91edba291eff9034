/* A session as `why` and `learn` see it: its settings, under the policy that is on disk now. */
#pragma once

#include "ipc/client.h"
#include "policy/match/verdict.h"
#include "policy/parse/allow.h"

struct session_view {
    struct workspace workspace;
    struct policy *policy;
    const struct policy_profile *profile;
    const char *session;
    struct client *client; /* NULL if the workspace has never started */
    json_t *stored;        /* its item of session.list; NULL if it does not exist yet */
    struct allow_list narrowed;
    struct judge *judge;
};

/*
 * Chooses the session as `run` would, but makes none. Each name may be NULL, and must outlast the
 * view. Call session_view_close() after a failure too.
 */
must_check int session_view_open(struct session_view *view, const char *policy, const char *session,
                                 const char *profile, struct error *err);
void session_view_close(struct session_view *view);
#define autoview AUTO(session_view_close)
