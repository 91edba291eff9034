/*
 * Having sbxfs-review take a session's checkpoints, one at a time. In a pinned draft one is taken
 * before and after each command, and whenever its changes pause, if the draft has changed.
 */
#pragma once

#include "sidecar/run/job.h"

/* `done` may be called before these two return, and is called whatever becomes of the checkpoint.
 */
void saving_before_job(struct job *job, void (*done)(void *job));
/* If that fails, it sets the job's `unsaved`. */
void saving_after_job(struct job *job, void (*done)(void *job));
/* For a job that is under way already. */
void saving_adopt_job(struct job *job);

/* Takes the checkpoint of a checkpoint.create, and ends the request. */
must_check int saving_for_request(struct session *session, struct request *request,
                                  struct error *err);
