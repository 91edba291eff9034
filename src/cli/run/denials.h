/* The list of denials that `sbxfs run` prints after its command. */
#pragma once

#include "base/json.h"

/* `result` is that of client_run_finish(), and may be NULL. */
void denials_report(const json_t *result, const char *session);
