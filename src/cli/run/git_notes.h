/* What `sbxfs run` says when git cannot behave in the sandbox as it does outside. */
#pragma once

#include "ipc/client.h"
#include "sandbox/launch.h"
#include "sandbox/plan.h"

/* Before the command: the parts of a mount's repository that lie outside the sandbox. */
void git_notes_report_missing(const struct plan *plan);
/*
 * After the run has finished: the settings that did not apply. Most matter only if the command
 * made a commit, or used git and failed, which the audit log since `began_ms` tells.
 */
void git_notes_report(struct client *client, const struct plan *plan, int64_t began_ms,
                      const struct launch_event *ending);
