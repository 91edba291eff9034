/* The routes that need no token. They give totals only, never a name. */
#pragma once

#include "hub/hub.h"

void metrics_serve_health(const struct call *call);
/* In the text format of Prometheus. */
void metrics_serve(const struct call *call);
