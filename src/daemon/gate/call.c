#include "daemon/gate/call.h"

#include <sys/param.h>

static _Thread_local const struct operation_need *declared;

void call_declare(const struct operation_need *need)
{
    declared = need;
}

static struct call begin(struct connection *connection, fuse_req_t req, bool alone)
{
    struct call call = {req, connection, connection->session, .locked = true};
    const struct operation_need *need = req ? declared : &(struct operation_need){NEED_READ};
    if (need) {
        call.need = need->need;
        call.most = MAX(need->need, need->most);
    }
    if (req) {
        const struct fuse_ctx *caller = fuse_req_ctx(req);
        call.pid = caller->pid;
        call.uid = caller->uid;
        call.gid = caller->gid;
    }
    session_lock(call.session, alone);
    identity_assume(&call.session->rules->user);
    return call;
}

struct call call_begin(fuse_req_t req)
{
    return begin(fuse_req_userdata(req), req, false);
}

struct call call_begin_alone(fuse_req_t req)
{
    return begin(fuse_req_userdata(req), req, true);
}

struct call call_begin_unasked(struct connection *connection)
{
    return begin(connection, NULL, false);
}

void call_end(struct call *call)
{
    if (call->locked)
        session_unlock(call->session);
    call->locked = false;
}

void call_fail(const struct call *call, int result)
{
    if (result < 0)
        call_finish(call, result);
}

void call_finish(const struct call *call, int result)
{
    /* The kernel takes ENOSYS to mean that the operation will never work, in any source. */
    fuse_reply_err(call->req, result == -ENOSYS ? EOPNOTSUPP : result < 0 ? -result : 0);
}
