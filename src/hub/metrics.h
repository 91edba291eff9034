/* The routes that need no token. They give totals only, never a name. */
#pragma once

#include "hub/hub.h"

void metrics_serve_health(const struct hub_call *call);
/* In the text format of Prometheus. */
void metrics_serve(const struct hub_call *call);
