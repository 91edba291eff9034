/* Turning what sbxfs-file has answered into the reply to a file request. */
#pragma once

#include "sidecar/session/session.h"

/* Ends the request. `report` is that of job_finish(). Both objects are borrowed. */
void file_reply(struct request *request, const struct session *session, json_t *answer,
                json_t *report);
