/* What a runner tells and asks the hub between polls. The epoch has been checked. */
#pragma once

#include "hub/hub.h"

void reports_serve_admit(const struct hub_call *call);
void reports_serve_result(const struct hub_call *call);
void reports_serve_event(const struct hub_call *call);
void reports_serve_tool(const struct hub_call *call);
