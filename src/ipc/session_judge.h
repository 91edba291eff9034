/* Judging paths outside the daemon, as the daemon would for one session. */
#pragma once

#include "base/json.h"
#include "policy/match/verdict.h"
#include "policy/parse/allow.h"

/*
 * `stored` is the session's item of session.list, or NULL for a session that does not exist yet.
 * The entries of its --allow are added to `narrowed`.
 */
struct judge *session_judge_new(struct policy *policy, const char *session, const char *profile,
                                const json_t *stored, struct allow_list *narrowed,
                                struct error *err);
/* The policy with the overlay that a JSON string has in base64; any other value is no overlay. */
struct policy *session_policy_new(struct policy *policy, const json_t *overlay, struct error *err);
