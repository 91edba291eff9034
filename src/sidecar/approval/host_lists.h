/*
 * The network lists of the running sandboxes (ipc/host_list.h). Each is made of the policy in
 * force, the run's own flags and presets, and the owner's answers to the run's session.
 */
#pragma once

#include "ipc/host_list.h"
#include "sidecar/run/job.h"

/* Writes the list of a job that has its plan, if its sandbox is to have one. */
must_check int host_lists_begin(const struct job *job, struct error *err);
/* After an answer or a reload. A list that cannot be written admits nothing. */
must_check int host_lists_update(const struct session *session, struct error *err);

/* By the run's network as it is now. The run must be bound to a session. */
enum host_verdict host_lists_judge(const struct run *run, const struct host_request *request);
/* By what every run of the session would have, with --ask-net where that flag may be given. */
enum host_verdict host_lists_judge_session(const struct session *session,
                                           const struct host_request *request);
/* Whether the policy in force lets the owner's answers count for the session. */
bool host_lists_take_answers(const struct session *session);
