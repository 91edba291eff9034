/* From the audit records of a session to the narrowest profile under which it can do the same. */
#pragma once

#include "policy/learn/allowlist.h"

struct learner {
    struct judge *judge;
    struct needs *needs;
    json_t *hosts; /* the keys are HOST:PORT */
    bool used_exec;
    bool left_mounts;   /* the session used a --read or --write path */
    bool coarsened;     /* directories stand in for too many single files */
    json_int_t dropped; /* records that the log has lost */
};

/* The arguments are those of needs_new(). Call learner_clear() after a failure too. */
must_check int learner_init(struct learner *learner, struct judge *judge,
                            const struct allow_list *narrowed);
void learner_clear(struct learner *learner);
must_check int learner_add(struct learner *learner, const json_t *record);
/*
 * {"profiles": {NAME: PROFILE}}, or NULL when out of memory. The built-in policy has no file to put
 * a profile in, so for it this is a whole policy.
 */
json_t *learner_result(struct learner *learner);
