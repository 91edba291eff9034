/* Which runner a request goes to: the one that it names, or for `any`, one that the hub picks. */
#pragma once

#include "hub/queue.h"

/* NULL with "runner_missing" also for a runner that exists but was not granted to the client. */
struct hub_runner *placement_choose(const struct hub_call *call, const json_t *request,
                                    struct error *err);
/* Ties the request's keys to the runner, before anything is sent there. */
must_check int placement_record(const struct hub_call *call, const json_t *request,
                                struct hub_runner *runner, struct error *err);
/* The command has closed a session, so its name may go to another runner next time. */
void placement_forget_session(const struct queued_command *command);
/* Forgets the idempotency keys from before that time. */
must_check int placement_drop_old(struct hub *hub, int64_t before_ms, struct error *err);
