/* All that the workspace knows about the sandbox of one command, the same for `run` and `exec`. */
#pragma once

#include "base/json.h"
#include "ipc/grant.h"
#include "sandbox/spec.h"
#include "sandbox/views.h"

struct plan {
    struct policy *policy;
    const struct policy_profile *profile;
    const char *workspace; /* its state folder */
    uint64_t session_id;   /* for ipc/layout.h */
    const char *session;
    const char *run;
    uint64_t run_id;
    const struct views *views; /* NULL for a sandbox without the session's files */
    const char *first_mount;   /* the first workspace path that the session may use, or NULL */
    /* The session's own allowlist, as in judge_settings. */
    bool narrowed;
    const struct policy_allow *allow;
    size_t allow_count;
    const struct daemon_extra *extras; /* the Nth is VIEW/runs/RUN/extra/N */
    size_t extra_count;
    struct policy_network network; /* the run's own, else the profile's */
    struct policy_strings presets; /* the run's, besides the policy's */
    struct policy_strings publish; /* the run's, besides the profile's */
    const struct grant *grant;     /* the run's sockets and its caller's variables; or NULL */
    const char *tmp; /* the run's temporary directory on the host; NULL if none was given */
};

/* Reads no file. Credentials are left to the caller, who has sandbox/credentials.h. */
void plan_fill_spec(const struct plan *plan, struct launch_spec *spec);

/* The entries of a session's {PATH: ACCESS}, into which they point. The caller frees the array. */
struct policy_allow *plan_decode_allow(json_t *allow);
/* Sets the allowlist from such an object, or from NULL. Whoever made the plan frees `allow`. */
must_check int plan_set_allow(struct plan *plan, json_t *allow);
/* The session's verdicts, without its approvals; or NULL. The caller frees it with judge_free(). */
struct judge *plan_judge(const struct plan *plan);
