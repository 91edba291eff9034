/*
 * The journal: a request with an idempotency key takes effect at most once.
 *
 * Its key is on the disk before its handler is called, and its reply is stored before it is sent.
 * A stored key without a reply, which no request of this process is working on, was therefore under
 * way at a crash. Of a request, only a digest is stored.
 */
#pragma once

#include "sidecar/request.h"

/*
 * Takes the place of request_execute() for a valid request with an idempotency_key, and returns as
 * a handler does. See `intercept` in request.h.
 */
must_check int journal_execute(struct request *request, struct error *err);
/*
 * If `earlier` still waits for the disk, executes `request` again right after earlier's handler, in
 * the order of these calls, and returns true.
 */
bool journal_follow(const struct request *earlier, struct request *request);
