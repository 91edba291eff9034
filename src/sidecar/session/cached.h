/*
 * Which of a session's mounts its commands get with `io: cached`. The kernel keeps the locks of a
 * cached view to itself, so commands that run together must have each mount from the same view. The
 * first of them chooses, in session->cached_parts, and the others follow.
 *
 * Only the sidecar's own mount namespace has a cached view, since every exec starts there.
 */
#pragma once

#include "policy/io.h"
#include "sidecar/run/job.h"

/* Whether a command of the session is running with a cached view. */
bool cached_is_in_use(const struct session *session);
/*
 * Refuses a run.begin whose --io cached could cache nothing, or whose command could not follow the
 * running ones. It changes nothing. `session` is the one that the run would join, or NULL.
 */
must_check int cached_check_run(const struct request *request, enum io_request io,
                                const struct session *session, struct error *err);
/* Chooses for a job that is about to get its views. It may set job->io_notice. */
must_check int cached_choose(struct job *job, struct error *err);
/*
 * After a change of the policy, gives up the mounts that can no longer be cached. It stops the
 * running commands if the policy now wants the daemon to see their reads.
 */
void cached_follow_policy(struct session *session);
