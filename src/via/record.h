/* Tells the sandbox's caller of each request, for the audit log. Any thread may call. */
#pragma once

#include "via/request.h"

/* A request that has no record yet. */
struct via_record {
    const char *credential;
    const struct via_request *request;
    struct via_record *prev, *next;
};

void via_record_begin(struct via_record *record);
/*
 * Call it before the client gets the reply, since the sandbox may end right then. `status` is 0 if
 * there was none; `why` may be NULL. A second call does nothing.
 */
void via_record_end(struct via_record *record, int status, const char *why);
/* Ends the records of all requests that are under way, and lets no other begin. */
void via_records_close(void);
