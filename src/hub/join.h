/*
 * Runners that enrol themselves with the hub's join token. That token can only add a name that is
 * free: a runner's name leads to its sessions, so no existing member is ever changed by a join.
 */
#pragma once

#include "hub/hub.h"

/* The route `join`. The join token has been checked. */
void join_serve(const struct hub_call *call);
/* Gives the runners that joined earlier the profiles of the hub's options, if it has any. */
must_check int join_update_grants(struct hub *hub, struct error *err);
