/* What a client asks of the hub. */
#pragma once

#include "hub/hub.h"

/* The route /api/v1/runners/{id}/requests. */
void requests_serve(const struct hub_call *call);
/* The route /api/v1/runners. */
void requests_serve_runners(const struct hub_call *call);
