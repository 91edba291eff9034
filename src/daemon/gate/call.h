/* The scope of one piece of work in a session: it holds the session's lock, as its user. */
#pragma once

#include <fuse_lowlevel.h>

#include "daemon/gate/needs.h"
#include "daemon/kernel/connection.h"

struct call {
    fuse_req_t req; /* NULL for work that no request asked for */
    struct connection *connection;
    struct session *session;
    enum need need, most; /* as daemon/gate/needs.c declares them; the gate grants no more */
    pid_t pid;
    uid_t uid;
    gid_t gid;
    bool locked;
};

/* For the calls of the request that this thread is about to serve; NULL after it. */
void call_declare(const struct operation_need *need);

struct call call_begin(fuse_req_t req);
/* With the session to itself. */
struct call call_begin_alone(fuse_req_t req);
/* It may read, but not write. */
struct call call_begin_unasked(struct connection *connection);
/* Gives up the lock; early, for work on an open file that needs no path. */
void call_end(struct call *call);
#define autocall AUTO(call_end)

/* Answers with a negative errno value, and not at all for any other `result`. */
void call_fail(const struct call *call, int result);
/* Answers with a negative errno value, or with success. */
void call_finish(const struct call *call, int result);
